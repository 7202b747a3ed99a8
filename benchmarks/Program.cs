using BenchmarkDotNet.Configs;
using BenchmarkDotNet.Diagnosers;
using BenchmarkDotNet.Jobs;
using BenchmarkDotNet.Reports;
using BenchmarkDotNet.Running;
using TcpKv.Benchmarks;
using TcpKv.Benchmarks.Footprint;

if (args is ["footprint"])
{
    StoreFootprint.Run();
    return 0;
}

ManualConfig config = DefaultConfig.Instance.AddDiagnoser(MemoryDiagnoser.Default).WithBuildTimeout(TimeSpan.FromMinutes(10));

// Fixed counts keep the whole run to a few minutes, and the GC setting is the server's. A job given here would win over --job.
if (!args.Any(word => word == "-j" || word.StartsWith("--job", StringComparison.OrdinalIgnoreCase)))
    config.AddJob(Job.Default.WithWarmupCount(4).WithIterationCount(10).WithGcConcurrent(false).AsDefault());

IEnumerable<Summary> summaries = BenchmarkSwitcher.FromAssembly(typeof(TseepRound).Assembly).Run(args, config);
return summaries.Any(summary => summary.HasCriticalValidationErrors || summary.Reports.Any(report => !report.Success)) ? 1 : 0;
