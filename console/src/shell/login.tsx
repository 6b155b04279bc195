import { useMutation, useQueryClient } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { request } from '../api/request';
import { Answers, TextField } from '../components/fields';
import { Problem } from '../components/loaded';

export function Brand(): ReactNode {
  return (
    <span className="brand">
      <img src="icon.svg" alt="" width={26} height={26} /> NestMQ
    </span>
  );
}

export function Login({ children }: { children: ReactNode }): ReactNode {
  const client = useQueryClient();
  const { mutate, error, isPending } = useMutation({
    mutationFn: (answers: Answers) =>
      request('POST', 'login', {
        username: answers.verbatim('username'),
        password: answers.text('password'),
      }),
    // Nothing that the previous user saw may show to this one.
    onSuccess: () => client.resetQueries(),
    gcTime: 0,
  });
  return (
    <main className="login stack">
      <title>Log in · NestMQ</title>
      <form
        className="card"
        onSubmit={(event) => {
          event.preventDefault();
          mutate(new Answers(event.currentTarget));
        }}
      >
        <h1>
          <Brand />
        </h1>
        <TextField label="User name" name="username" autoComplete="username" required autoFocus />
        <TextField
          label="Password"
          name="password"
          type="password"
          autoComplete="current-password"
          required
        />
        <Problem error={error} />
        <button className="primary" disabled={isPending}>
          Log in
        </button>
      </form>
      {children}
    </main>
  );
}
