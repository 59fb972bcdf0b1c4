// Preloaded into the command. At its exit, this reports the processor time and the peak memory of that one process.
process.on('exit', () => {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  process.stderr.write(`\nusage: ${(userCPUTime + systemCPUTime) / 1e6} ${maxRSS / 1024}\n`);
});
