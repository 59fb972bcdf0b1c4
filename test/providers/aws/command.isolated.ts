import { commandContract } from '../contract/command.js';
import { AwsSimulator } from '../simulators/aws.js';

commandContract(AwsSimulator);
