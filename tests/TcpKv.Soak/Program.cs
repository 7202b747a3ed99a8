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

// The servers inherit this variable.
Environment.SetEnvironmentVariable("DOTNET_GCHeapHardLimit", $"{SoakRun.HeapMb << 20:x}");

string[] contenders = args.Length > 1 ? args[1..] : [.. Contenders.Production, Contenders.EventLoopInline, TransportApp.Contender];
SoakResult[] results = await Task.WhenAll(contenders.Select(contender => SoakRun.OnOwnThread(() => SoakRun.Run(contender, TimeSpan.FromMinutes(minutes)))));

Console.WriteLine();
foreach (SoakResult result in results)
    Console.WriteLine($"{(result.Passed ? "PASS" : "FAIL")} {result.Contender}: {result.Details}");
return results.All(result => result.Passed) ? 0 : 1;
