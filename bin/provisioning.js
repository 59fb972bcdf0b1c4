#!/usr/bin/env node
// Starts the command. It is two bundles, so that `--help` loads only the small one. With both, it takes 95% more
// processor time (`npm run bench -- startup`).
'use strict';
require('./load.js').load('parser.cjs');
