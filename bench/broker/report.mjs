const figure = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });
const ratioOf = ({ ours, peer }) => ours.value / peer.value;
const withSpread = ({ value, min, max }) =>
  figure(value) + (min === max ? '' : ` (${figure(min)}–${figure(max)})`);

export function table(rows) {
  const lines = rows.map((row) => [
    row.label,
    row.unit,
    withSpread(row.ours),
    row.against,
    withSpread(row.peer),
    figure(ratioOf(row)),
  ]);
  const head = ['Measurement', 'Unit', 'NestMQ', 'Against', 'Its figure', 'Ratio'];
  return [head, head.map(() => '---'), ...lines].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

/** For each section that has results, one table of those that are rows, and then those that are text. */
export function report(sections, results) {
  const parts = Object.entries(sections).flatMap(([title, measurements]) => {
    const names = Object.keys(measurements);
    const rows = names.flatMap((name) => (Array.isArray(results[name]) ? results[name] : []));
    const texts = names.filter((name) => typeof results[name] === 'string');
    return [
      ...(rows.length > 0 ? [`## ${title}\n\n${table(rows)}`] : []),
      ...texts.map((name) => `## ${name}\n\n${results[name].trim()}`),
    ];
  });
  return parts.join('\n\n');
}

/** Bars of our rate as a multiple of RabbitMQ's, in colours that read on light and dark pages. */
export function chart(allRows) {
  const rows = allRows.filter(
    ({ label, unit, against }) =>
      unit === 'messages/s' && against.startsWith('RabbitMQ') && !label.endsWith('unpinned'),
  );
  const [left, width, step, top] = [270, 420, 26, 44];
  const scale = width / Math.max(1, ...rows.map(ratioOf));
  const bottom = top + step * rows.length;
  const bars = rows.map((row, index) => {
    const [y, length] = [top + step * index, ratioOf(row) * scale];
    return [
      `<text x="${left - 10}" y="${y + 14}" text-anchor="end">${row.label} (${row.against.split(' ')[1]})</text>`,
      `<rect x="${left}" y="${y}" width="${length.toFixed(1)}" height="19" rx="2" fill="#e0234e"/>`,
      `<text x="${(left + Math.max(length, scale) + 6).toFixed(1)}" y="${y + 14}">${ratioOf(row).toFixed(1)}×</text>`,
    ].join('');
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 750 ${bottom + 22}" font-family="sans-serif" font-size="13" fill="#768390">
<text x="${left}" y="22" font-size="15" font-weight="bold">Messages a second, as a multiple of RabbitMQ's</text>
${bars.join('\n')}
<path d="M${(left + scale).toFixed(1)} ${top - 6}V${bottom}" stroke="#768390" stroke-dasharray="3"/>
<text x="${(left + scale).toFixed(1)}" y="${bottom + 14}" text-anchor="middle">RabbitMQ</text>
</svg>
`;
}
