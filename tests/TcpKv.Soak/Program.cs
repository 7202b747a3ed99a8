using System.Globalization;
using TcpKv.Soak;

if (!double.TryParse(args.FirstOrDefault("10"), CultureInfo.InvariantCulture, out double minutes) || minutes is not (> 0 and <= 100_000))
{
    Console.Error.WriteLine("Usage: TcpKv.Soak [MINUTES [CONTENDER...]], such as: 10 MultiLoop EventLoopInline Kestrel");
    return 2;
}

// At a modest rate the GC's default budget takes many minutes to fill, which looks like growth. The servers inherit this.
Environment.SetEnvironmentVariable("DOTNET_GCgen0size", "400000");

// Recompiling code as it gets warm adds some 15 MB of the compiler's own memory, in steps, at any time in the run.
Environment.SetEnvironmentVariable("DOTNET_TieredCompilation", "0");

// 256 MB, which the crowd of each round would fill twice over.
Environment.SetEnvironmentVariable("DOTNET_GCHeapHardLimit", "10000000");

string[] contenders = args.Length > 1 ? args[1..] : [.. Contenders.Production, Contenders.EventLoopInline];
Verdict[] verdicts = await Task.WhenAll(contenders.Select(contender => SoakRun.OnOwnThread(() => SoakRun.Run(contender, TimeSpan.FromMinutes(minutes)))));

Console.WriteLine();
foreach (Verdict verdict in verdicts)
    Console.WriteLine($"{(verdict.Passed ? "PASS" : "FAIL")} {verdict.Contender}: {verdict.Details}");
return verdicts.All(verdict => verdict.Passed) ? 0 : 1;
