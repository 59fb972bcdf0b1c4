import { beforeAll } from 'vitest';
import { AwsSimulator } from '../simulators/aws.js';
import { startMoto } from '../simulators/moto.js';

beforeAll(async () => {
  AwsSimulator.moto = await startMoto();
  return () => AwsSimulator.moto.stop();
});
