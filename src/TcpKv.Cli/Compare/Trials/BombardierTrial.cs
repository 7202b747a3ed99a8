using System.Diagnostics;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>Heartbeats from Bombardier, with the flags of the published experiment.</summary>
/// <param name="program">The path of the executable.</param>
/// <param name="connections">How many requests are in flight at once.</param>
/// <param name="keepAlive">False for a new connection per request.</param>
/// <param name="warmUp">Stands in during warm-up, whose slices are shorter than Bombardier can run.</param>
internal sealed class BombardierTrial(string program, int connections, bool keepAlive, Trial warmUp) : Trial
{
    private const double MinSliceSeconds = 1;

    private static readonly TimeSpan ExitTimeout = TimeSpan.FromSeconds(15);

    public override string Description => $"bombardier {string.Join(' ', Flags)}, which sends an empty chunked body.";

    public override LoadProtocol Protocol => LoadProtocol.Heartbeat;

    public override int Connections => connections;

    // Bombardier's default client ignores -a, and silently retries a request whose connection was dropped.
    private string[] Flags => ["-c", $"{connections}", "-m", "PUT", "-H", "Device-Id:1234", "--http1", .. keepAlive ? (string[])[] : ["-a"]];

    /// <summary>The path that the user gave, or else the first Bombardier on the PATH.</summary>
    public static string? Find(string? given)
    {
        if (given is not null)
            return File.Exists(given) ? Path.GetFullPath(given) : throw CliException.Usage($"--Bombardier: there is no file '{given}'.");

        return (Environment.GetEnvironmentVariable("PATH") ?? "").Split(Path.PathSeparator)
            .Where(Path.IsPathFullyQualified)
            .Select(directory => Path.Combine(directory, OperatingSystem.IsWindows() ? "bombardier.exe" : "bombardier"))
            .FirstOrDefault(File.Exists);
    }

    public override double EstimateSeconds(double sliceSeconds) => base.EstimateSeconds(Math.Max(sliceSeconds, MinSliceSeconds));

    public override async Task<Reading> RunAsync(Slice slice, CancellationToken cancellation)
    {
        if (slice.IsWarmUp)
            return await warmUp.RunAsync(slice, cancellation);

        var duration = TimeSpan.FromSeconds(Math.Max(slice.Duration.TotalSeconds, MinSliceSeconds));
        string[] arguments = [.. Flags, "-d", $"{(long)duration.TotalMilliseconds}ms", "-l", "-p", "r", "-o", "json", $"http://{slice.Server.EndPoint}"];
        CpuMeter meter = slice.NewMeter();
        meter.Start();
        string printed = await RunToEndAsync(arguments, duration + ExitTimeout, cancellation);
        meter.Stop();

        BombardierOutput output = BombardierOutput.Parse(printed);
        return meter.AddTo(output.ToReading(), output.Req2xx);
    }

    private async Task<string> RunToEndAsync(string[] arguments, TimeSpan timeout, CancellationToken cancellation)
    {
        using var process = ChildProcess.StartHelper(new ProcessStartInfo(program, arguments));
        Task<string> printed = process.Output.ReadToEndAsync(cancellation);
        if (!await process.WaitForExitAsync(timeout, cancellation))
            throw new ContenderException($"Bombardier did not end within {Wording.Duration(timeout)}.");
        return string.IsNullOrWhiteSpace(await printed) ? process.ErrorOutput(lines: 4) : await printed;
    }
}
