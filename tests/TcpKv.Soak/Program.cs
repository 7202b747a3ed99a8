using System.Globalization;
using TcpKv.Soak;

if (args is [TransportApp.Argument])
{
    await TransportApp.RunAsync();
    return 0;
}

if (!double.TryParse(args.FirstOrDefault("10"), CultureInfo.InvariantCulture, out double minutes) || minutes is not (> 0 and <= 100_000))
{
    Console.Error.WriteLine("Usage: TcpKv.Soak [MINUTES [CONTENDER...]], such as: 10 MultiLoop EventLoopInline Kestrel");
    return 2;
}

// The servers inherit this, as from a container: 256 MB, which the crowd of each round would fill twice over.
Environment.SetEnvironmentVariable("DOTNET_GCHeapHardLimit", "10000000");

string[] contenders = args.Length > 1 ? args[1..] : [.. Contenders.Production, Contenders.EventLoopInline, TransportApp.Contender];
Verdict[] verdicts = await Task.WhenAll(contenders.Select(contender => SoakRun.OnOwnThread(() => SoakRun.Run(contender, TimeSpan.FromMinutes(minutes)))));

Console.WriteLine();
foreach (Verdict verdict in verdicts)
    Console.WriteLine($"{(verdict.Passed ? "PASS" : "FAIL")} {verdict.Contender}: {verdict.Details}");
return verdicts.All(verdict => verdict.Passed) ? 0 : 1;
