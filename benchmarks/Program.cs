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

// Fixed counts keep the whole run to a few minutes. The GC settings are the server's. --job replaces all of this.
Job job = Job.Default.WithWarmupCount(4).WithIterationCount(10).WithGcConcurrent(false).AsDefault();
IConfig config = DefaultConfig.Instance.AddJob(job).AddDiagnoser(MemoryDiagnoser.Default).WithBuildTimeout(TimeSpan.FromMinutes(10));

IEnumerable<Summary> summaries = BenchmarkSwitcher.FromAssembly(typeof(TseepRound).Assembly).Run(args, config);
return summaries.Any(summary => summary.HasCriticalValidationErrors || summary.Reports.Any(report => !report.Success)) ? 1 : 0;
