using System.Diagnostics;
using System.Text.Json;
using TcpKv.Cli.Hold;

namespace TcpKv.Cli.Compare;

/// <summary>The parent's side of a <see cref="HoldWorkerCommand"/>.</summary>
internal sealed class HoldProcess(string[] arguments) : IDisposable
{
    private static readonly TimeSpan ExitTime = TimeSpan.FromSeconds(10);

    // It stays on the load's processors, which it inherits from this process.
    private readonly Process _process =
        ChildProcess.Launch(ChildProcess.OwnProgram(Tool.Name, [HoldWorkerCommand.Name, .. arguments]), CorePlan.Shared);

    public Task WaitUntilReadyAsync(CancellationToken cancellation) => ReadLineAsync(cancellation);

    /// <exception cref="ContenderException">The process has ended.</exception>
    public async Task<HoldResult> RunAsync(HoldPhase phase, CancellationToken cancellation)
    {
        await _process.StandardInput.WriteLineAsync(phase.ToString());
        return JsonSerializer.Deserialize<HoldResult>(await ReadLineAsync(cancellation))!;
    }

    /// <summary>Lets it reset its connections, which a kill would leave in TIME_WAIT during the next contender's slice.</summary>
    public void Dispose()
    {
        _process.StandardInput.BaseStream.Dispose();
        if (!_process.WaitForExit(ExitTime))
            _process.Kill();
        _process.Dispose();
    }

    private async Task<string> ReadLineAsync(CancellationToken cancellation) =>
        await _process.StandardOutput.ReadLineAsync(cancellation)
        ?? throw new ContenderException($"A client process ended. {(await _process.StandardError.ReadToEndAsync(cancellation)).Split('\n')[0]}".Trim());
}
