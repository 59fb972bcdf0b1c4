import { balancerCommandContract, commandContract } from '../contract/command.js';
import { hostKeyContract } from '../contract/host-keys.js';
import { AwsBalancerSimulator } from '../simulators/aws-balancers.js';
import { AwsSimulator } from '../simulators/aws.js';

commandContract(AwsSimulator);
balancerCommandContract(AwsBalancerSimulator);
hostKeyContract(AwsSimulator);
