import { Body, Controller, Get, Post, Req, Res } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { ForeignUser } from '../../auth/user-access.js';
import { PASSWORD } from '../definitions/schemas.js';
import { Caller, Who } from '../http/caller.js';
import { Logins } from '../http/logins.js';
import { Operation } from '../http/operation.js';
import type { View } from '../views/fields.js';

const LOGIN = z.object({ username: z.string().max(255), password: PASSWORD });

@Controller('api')
export class LoginController {
  constructor(private readonly logins: Logins) {}

  @Post('login')
  @Operation('Log a page in, with a cookie', { role: 'anyone', body: LOGIN })
  async logIn(
    @Req() request: FastifyRequest,
    @Res({ passthrough: true }) reply: FastifyReply,
    @Body() { username, password }: z.output<typeof LOGIN>,
  ): Promise<View> {
    const { name, tags } = await this.logins.logIn(request, reply, username, password);
    return { name, tags };
  }

  @Post('logout')
  @Operation("End the cookie's login, also for a user who has lost their tags", {
    role: 'anyone',
    status: 204,
  })
  async logOut(
    @Req() request: FastifyRequest,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<void> {
    await this.logins.identify(request);
    await this.logins.logOut(request, reply);
  }

  @Get('whoami')
  @Operation('The user who is logged in')
  whoami(@Who() { user }: Caller): View {
    return { name: user.name, tags: user.tags, is_internal_user: !(user instanceof ForeignUser) };
  }
}
