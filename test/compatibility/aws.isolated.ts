// clouds.test.ts runs this inside a network namespace.
import { AwsSimulator } from '../providers/simulators/aws.js';
import { cloudTests } from './clouds.js';

cloudTests({ launcher: process.env.PROVISIONING_TEST_LAUNCHER }, AwsSimulator);
