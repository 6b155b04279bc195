import { type Command, Option } from 'commander';
import { type Api, at } from './api.js';
import { EXIT, Failure } from './failure.js';
import { ask } from './prompts.js';
import { addVerb, jsonObject } from './verb.js';

const USER_LIMITS = ['max-connections', 'max-channels', 'max-queues'];

async function passwordFrom(given: string | undefined): Promise<string> {
  const password = given ?? (await ask('Password: ', { hidden: true }));
  if (!password) throw new Failure(EXIT.usage, 'the password is empty; type it, or pipe it in');
  return password;
}

async function changeUser(api: Api, user: string, changes: object): Promise<void> {
  await api.get(at`users/${user}`);
  await api.call('PUT', at`users/${user}`, changes);
}

export function addUserVerbs(program: Command): void {
  addVerb(program, {
    usage: 'add_user <user> [password]',
    summary: 'add a user; a password that is not given is read from standard input',
    examples: ['shop', 'shop < password.txt'],
    run: async ({ api, out }, user: string, password?: string) => {
      if (await api.has(at`users/${user}`)) throw new Failure(EXIT.refused, `user "${user}" already exists`);
      await api.call('PUT', at`users/${user}`, { password: await passwordFrom(password), tags: [] });
      out.say(`Added user "${user}". set_permissions lets them into a virtual host.`);
    },
  });
  addVerb(program, {
    usage: 'delete_user <user>',
    summary: 'delete a user, and close their connections',
    examples: ['guest'],
    run: ({ api, out }, user: string) =>
      api.call('DELETE', at`users/${user}`).then(() => out.say(`Deleted user "${user}".`)),
  });
  addVerb(program, {
    usage: 'change_password <user> [password]',
    summary: "change a user's password",
    examples: ['shop'],
    run: async ({ api, out }, user: string, password?: string) => {
      await changeUser(api, user, { password: await passwordFrom(password) });
      out.say(`Changed the password of user "${user}".`);
    },
  });
  addVerb(program, {
    usage: 'clear_password <user>',
    summary: 'let a user log in only with a certificate',
    examples: ['shop'],
    run: ({ api, out }, user: string) =>
      changeUser(api, user, { password_hash: '' }).then(() =>
        out.say(`Cleared the password of user "${user}".`),
      ),
  });
  addVerb(program, {
    usage: 'set_user_tags <user> [tags...]',
    summary: "replace a user's tags: administrator, monitoring, policymaker, management",
    examples: ['ada administrator'],
    run: ({ api, out }, user: string, tags: string[]) =>
      changeUser(api, user, { tags: tags.join(',') }).then(() =>
        out.say(`Set the tags of user "${user}" to [${tags.join(', ')}].`),
      ),
  });
  addVerb<{ look?: string }>(program, {
    usage: 'set_permissions <user> <configure> <write> <read>',
    summary: 'set what a user may do in a virtual host, as three patterns',
    examples: ["-p shop shop '^orders' '.*' '.*'", "-p shop support '' '' '' --look '.*'"],
    options: [
      new Option('--look <pattern>', 'the queues whose messages the user may see, but not take or change'),
    ],
    run: async (
      { api, out, vhost, flags: { look } },
      user: string,
      configure: string,
      write: string,
      read: string,
    ) => {
      await api.call('PUT', at`permissions/${vhost}/${user}`, { configure, write, read, look });
      out.say(`Set the permissions of user "${user}" in vhost "${vhost}".`);
    },
  });
  addVerb(program, {
    usage: 'clear_permissions <user>',
    summary: 'shut a user out of a virtual host',
    examples: ['-p shop shop'],
    run: async ({ api, out, vhost }, user: string) => {
      await Promise.all([api.get(at`users/${user}`), api.get(at`vhosts/${vhost}`)]);
      if (await api.has(at`permissions/${vhost}/${user}`))
        await api.call('DELETE', at`permissions/${vhost}/${user}`);
      out.say(`Cleared the permissions of user "${user}" in vhost "${vhost}".`);
    },
  });
  addVerb(program, {
    usage: 'set_topic_permissions <user> <exchange> <write> <read>',
    summary: 'set the routing keys that a user may publish and bind on a topic exchange, as two patterns',
    examples: [String.raw`-p shop sensor amq.topic '^sensors\.{username}\.' '^commands\.'`],
    run: async ({ api, out, vhost }, user: string, exchange: string, write: string, read: string) => {
      await api.call('PUT', at`topic-permissions/${vhost}/${user}`, { exchange, write, read });
      out.say(`Set the topic permissions of user "${user}" on "${exchange}" in vhost "${vhost}".`);
    },
  });
  addVerb(program, {
    usage: 'clear_topic_permissions <user> [exchange]',
    summary: 'let a user use every routing key again, on all exchanges or on one',
    examples: ['-p shop sensor amq.topic'],
    run: async ({ api, out, vhost }, user: string, exchange?: string) => {
      await Promise.all([api.get(at`users/${user}`), api.get(at`vhosts/${vhost}`)]);
      const path = at`topic-permissions/${vhost}/${user}`;
      if (await api.has(path))
        await api.call('DELETE', exchange === undefined ? path : path + at`/${exchange}`);
      out.say(`Cleared the topic permissions of user "${user}" in vhost "${vhost}".`);
    },
  });
  addVerb(program, {
    usage: 'set_user_limits <user> <limits>',
    summary: `limit a user: ${USER_LIMITS.join(', ')}`,
    examples: [`shop '{"max-connections": 100}'`],
    run: ({ api, out }, user: string, limits: string) =>
      changeUser(api, user, { limits: jsonObject(limits, 'the limits') }).then(() =>
        out.say(`Set the limits of user "${user}".`),
      ),
  });
  addVerb(program, {
    usage: 'clear_user_limits <user> <limit>',
    summary: "clear one of a user's limits, or all",
    examples: ['shop max-connections', 'shop all'],
    run: async ({ api, out }, user: string, limit: string) => {
      for (const name of limit === 'all' ? USER_LIMITS : [limit])
        await api.call('DELETE', at`user-limits/${user}/${name}`);
      out.say(`Cleared ${limit === 'all' ? 'the limits' : limit} of user "${user}".`);
    },
  });
  addVerb(program, {
    usage: 'close_connection <name> [explanation]',
    summary: 'close a connection, by its name in list_connections',
    examples: ["'127.0.0.1:55844 -> 127.0.0.1:5672' 'planned maintenance'"],
    run: ({ api, out }, name: string, explanation?: string) =>
      api
        .call('DELETE', at`connections/${name}`, { reason: explanation })
        .then(() => out.say(`Closed ${name}.`)),
  });
}
