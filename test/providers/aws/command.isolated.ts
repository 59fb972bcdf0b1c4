import { commandContract } from '../contract/command.js';
import { hostKeyContract } from '../contract/host-keys.js';
import { AwsSimulator } from '../simulators/aws.js';

commandContract(AwsSimulator);
hostKeyContract(AwsSimulator);
