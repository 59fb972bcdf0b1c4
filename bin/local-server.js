// Starts the daemon of a local server.
'use strict';
require('./load.js').load('local-server.cjs');
