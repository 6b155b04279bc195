import { type ComponentProps, type ReactNode, useId } from 'react';

interface Labelled {
  readonly label: string;
  readonly hint?: string;
}

type Control = (attributes: { id: string; 'aria-describedby': string | undefined }) => ReactNode;

function Field({ label, hint, control }: Labelled & { control: Control }): ReactNode {
  const [id, hintId] = [useId(), useId()];
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {control({ id, 'aria-describedby': hint && hintId })}
      {hint && <small id={hintId}>{hint}</small>}
    </div>
  );
}

export function TextField({ label, hint, ...input }: Labelled & ComponentProps<'input'>): ReactNode {
  const control: Control = (ids) => (
    <input autoComplete="off" autoCapitalize="none" spellCheck={false} {...ids} {...input} />
  );
  return <Field label={label} hint={hint} control={control} />;
}

export function TextArea({ label, hint, ...area }: Labelled & ComponentProps<'textarea'>): ReactNode {
  const control: Control = (ids) => <textarea rows={3} spellCheck={false} {...ids} {...area} />;
  return <Field label={label} hint={hint} control={control} />;
}

type ChoiceProps = Labelled & ComponentProps<'select'> & { readonly options: readonly string[] };

export function Choice({ label, hint, options, ...select }: ChoiceProps): ReactNode {
  const control: Control = (ids) => (
    <select {...ids} {...select}>
      {options.map((option) => (
        <option key={option} value={option}>
          {option}
        </option>
      ))}
    </select>
  );
  return <Field label={label} hint={hint} control={control} />;
}

export function Check({ label, ...input }: { label: string } & ComponentProps<'input'>): ReactNode {
  return (
    <label className="check">
      <input type="checkbox" {...input} /> {label}
    </label>
  );
}

/** What was typed into a form. */
export class Answers {
  private readonly data: FormData;
  private readonly typed = new Set<string>();

  constructor(form: HTMLFormElement) {
    this.data = new FormData(form);
    for (const { name, type, value, defaultValue } of form.querySelectorAll('input'))
      if (type !== 'password' && value !== defaultValue) this.typed.add(name);
  }

  /**
   * A line that was typed or pasted loses the spaces around it. A password, a text area, a choice and a value that
   * the form came with stay as they are, since an existing name may have such spaces.
   */
  text(name: string): string {
    return this.typed.has(name) ? this.verbatim(name).trim() : this.verbatim(name);
  }

  verbatim(name: string): string {
    const value = this.data.get(name);
    return typeof value === 'string' ? value : '';
  }

  /** The values of the ticked boxes that share a name. */
  all(name: string): string[] {
    return this.data.getAll(name) as string[];
  }

  file(name: string): File {
    return this.data.get(name) as File;
  }

  checked(name: string): boolean {
    return this.data.has(name);
  }

  table(name: string): object {
    return parseTable(this.text(name), name);
  }
}

/** An integer that a `number` would round is sent as it was typed. TypeScript does not know `rawJSON` yet. */
function keepLargeInteger(_key: string, value: unknown, context?: { source: string }): unknown {
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  return (JSON as JSON & { rawJSON: (text: string) => object }).rawJSON(context!.source);
}

export function parseTable(text: string, subject: string): object {
  let table: unknown;
  try {
    table = JSON.parse(text.trim() || '{}', keepLargeInteger);
  } catch (cause) {
    throw new Error(`Cannot read the ${subject} as JSON: ${(cause as Error).message}`, { cause });
  }
  if (typeof table === 'object' && table !== null && !Array.isArray(table)) return table;
  throw new Error(`Write the ${subject} as a JSON object, such as {"name": "value"}.`);
}
