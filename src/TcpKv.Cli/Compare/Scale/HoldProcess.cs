using System.Text.Json;
using TcpKv.Cli.Hold;

namespace TcpKv.Cli.Compare;

/// <summary>The parent's side of a <see cref="HoldWorkerCommand"/>.</summary>
internal sealed class HoldProcess(string[] arguments) : IDisposable
{
    private static readonly TimeSpan ExitTime = TimeSpan.FromSeconds(10);

    private readonly ChildProcess _process =
        ChildProcess.StartHelper(ChildProcess.OwnProgram(Tool.Name, [HoldWorkerCommand.Name, .. arguments]));

    public Task WaitUntilReadyAsync(CancellationToken cancellation) => ReadLineAsync(cancellation);

    /// <exception cref="ContenderException">The process has ended.</exception>
    public async Task<HoldResult> RunAsync(HoldPhase phase, CancellationToken cancellation)
    {
        await _process.Input.WriteLineAsync(phase.ToString());
        return JsonSerializer.Deserialize<HoldResult>(await ReadLineAsync(cancellation))!;
    }

    /// <summary>Lets the worker reset its connections, which a kill would leave in TIME_WAIT during the next contender's slice.</summary>
    public void Dispose() => _process.CloseInputAndDispose(ExitTime);

    private async Task<string> ReadLineAsync(CancellationToken cancellation)
    {
        if (await _process.Output.ReadLineAsync(cancellation) is { } line)
            return line;

        await _process.WaitForExitAsync(ExitTime, cancellation);
        throw new ContenderException($"A client process ended. {_process.ErrorOutput(1)}".Trim());
    }
}
