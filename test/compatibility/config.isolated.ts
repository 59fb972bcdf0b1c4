// The settings of the providers' isolated tests, for aws.isolated.ts.
import providers from '../providers/isolated.config.js';

export default { test: { ...providers.test, include: ['test/compatibility/aws.isolated.ts'] } };
