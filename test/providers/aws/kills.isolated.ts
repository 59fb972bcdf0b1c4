import { killContract } from '../contract/kills.js';
import { AwsSimulator } from '../simulators/aws.js';

killContract(AwsSimulator);
