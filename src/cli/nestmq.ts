#!/usr/bin/env node
import { Command } from 'commander';
import { errorMessage } from '../common/error-message.js';
import { VERSION } from '../version.js';
import { addBrokerVerbs } from './broker-verbs.js';
import { addClusterVerbs } from './cluster-verbs.js';
import { EXIT, Failure } from './failure.js';
import { addInstallSqliteCommand } from './install-sqlite.js';
import { addJobVerbs } from './job-verbs.js';
import { addLimitVerbs } from './limit-verbs.js';
import { addListVerbs } from './list-verbs.js';
import { addMessageVerbs } from './message-verbs.js';
import { printError } from './output.js';
import { addPolicyVerbs } from './policy-verbs.js';
import { addQueueVerbs } from './queue-verbs.js';
import { addRedriveVerb } from './redrive-verb.js';
import { addScheduleVerbs } from './schedule-verbs.js';
import { addShovelVerbs } from './shovel-verbs.js';
import { addStartCommand } from './start.js';
import { addUserVerbs } from './user-verbs.js';
import { addSharedOptions } from './verb.js';
import { addVerifyCommand } from './verify.js';
import { addVhostVerbs } from './vhost-verbs.js';

const EPILOGUE = `
Examples:
  nestmq start --detached
  nestmq list_queues name messages consumers
  nestmq help redrive

Exit codes: 0 done, ${EXIT.usage} wrong usage, ${EXIT.refused} refused, ${EXIT.notFound} not found, ${EXIT.unavailable} broker unavailable,
${EXIT.notPermitted} not permitted, 1 anything else.`;

const program = new Command('nestmq')
  .version(VERSION)
  .addHelpText('after', EPILOGUE)
  .configureHelp({ subcommandTerm: (command) => command.name() })
  .configureOutput({ outputError: (text) => printError(text.trimEnd()) })
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT.usage));
addSharedOptions(program);
addStartCommand(program.commandsGroup('The broker:'));
addBrokerVerbs(program);
addVerifyCommand(program);
addInstallSqliteCommand(program);
addListVerbs(program.commandsGroup('Lists:'));
addQueueVerbs(program.commandsGroup('Queues and messages:'));
addRedriveVerb(program);
addMessageVerbs(program);
addLimitVerbs(program);
addJobVerbs(program.commandsGroup('Jobs:'));
addScheduleVerbs(program.commandsGroup('Schedules:'));
addUserVerbs(program.commandsGroup('Users:'));
addVhostVerbs(program.commandsGroup('Virtual hosts, policies and definitions:'));
addPolicyVerbs(program);
addShovelVerbs(program.commandsGroup('Moving messages:'));
addClusterVerbs(program.commandsGroup('The cluster:'));

try {
  await program.parseAsync();
} catch (error) {
  printError(`nestmq: ${errorMessage(error)}`);
  process.exitCode = error instanceof Failure ? error.exitCode : 1;
}
