using System.Diagnostics;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>One run of the user's own client, which does the same work against every contender.</summary>
internal sealed class CommandTrial(IReadOnlyList<string> words, TimeSpan timeout, bool usesTls) : Trial
{
    private const int ShownLines = 6;

    /// <summary>Closing its connections is part of the server's work.</summary>
    private static readonly TimeSpan ClosingTime = TimeSpan.FromSeconds(0.1);

    public override string Description =>
        $"One run of {PlainText.Of(Path.GetFileName(words[0].Split()[0]))}, which must do a fixed amount of work, and not run for a fixed time.";

    public override int Connections => 1;

    public override bool UsesTls => usesTls;

    public override async Task<Reading> RunAsync(Slice slice, CancellationToken cancellation)
    {
        ServerProcess server = slice.Server.Process!;
        string[] command = slice.Server.Ports!.Fill(words);
        slice.Windows.ForEach(window => window.Start());
        (TimeSpan before, long start) = (server.CpuTime(), Stopwatch.GetTimestamp());
        using ChildProcess client = Start(command);
        if (!await client.WaitForExitAsync(timeout, cancellation))
            throw new ContenderException($"The load command didn't end within --LoadTimeoutSeconds {timeout.TotalSeconds}.", client.LastLines(ShownLines));
        TimeSpan elapsed = Stopwatch.GetElapsedTime(start);
        if (client.ExitCode != 0)
            throw new ContenderException($"The load command exited with status {client.ExitCode}.", client.LastLines(ShownLines));

        await Task.Delay(ClosingTime, cancellation);
        ServerSample after = server.Sample();
        slice.Windows.ForEach(window => window.Stop());
        if (server.HasExited)
            throw server.ExitFailure();
        return new Reading
        {
            [Metrics.CpuPerRun] = (after.CpuTime - before).TotalMilliseconds,
            [Metrics.RunTime] = elapsed.TotalSeconds,
            [Metrics.Cores] = (after.CpuTime - before) / elapsed,
            [Metrics.Memory] = after.ResidentBytes / 1e6,
            [Metrics.Threads] = after.Threads,
        };
    }

    private static ChildProcess Start(string[] command)
    {
        try
        {
            // With no plan of its own it inherits this process's cores, which are the load's.
            var client = new ChildProcess(new ProcessStartInfo(command[0], command[1..]), CorePlan.Shared);
            client.Input.Close();
            return client;
        }
        catch (ContenderException error)
        {
            throw new CompareException($"--LoadCommand: {error.Message}");
        }
    }
}
