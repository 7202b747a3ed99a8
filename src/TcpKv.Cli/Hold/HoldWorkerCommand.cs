using System.Text.Json;
using Spectre.Console.Cli;

namespace TcpKv.Cli.Hold;

internal enum HoldPhase
{
    Establish,
    Hold,
    Storm,
}

/// <summary>
/// A hold that another process directs, for more connections than one process may have. Each line of input names a
/// <see cref="HoldPhase"/>, and is answered with its <see cref="HoldResult"/> in a line of JSON. It ends with its input,
/// even in the middle of a phase, so it never outlives its parent.
/// </summary>
internal sealed class HoldWorkerCommand : Command<HoldSettings>
{
    public const string Name = "hold-worker";

    /// <summary>The first line of output, so that the time to start a process isn't taken for the time to connect.</summary>
    public const string Ready = "ready";

    public override int Execute(CommandContext context, HoldSettings settings, CancellationToken cancellation)
    {
        using var loop = HoldLoop.Create(settings);
        using var ended = CancellationTokenSource.CreateLinkedTokenSource(cancellation);
        Console.WriteLine(Ready);
        for (Task<string?> next = ReadLineAsync(ended); next.GetAwaiter().GetResult() is { } line && !ended.IsCancellationRequested;)
        {
            next = ReadLineAsync(ended);
            HoldResult result = Enum.Parse<HoldPhase>(line) switch
            {
                HoldPhase.Establish => loop.Establish(ended.Token),
                HoldPhase.Hold => loop.Hold(settings.DurationSeconds, ended.Token),
                _ => loop.Storm(ended.Token),
            };
            Console.WriteLine(JsonSerializer.Serialize(result));
            loop.RunWhile(() => !next.IsCompleted, ended.Token);
        }

        return ExitCodes.Success;
    }

    private static Task<string?> ReadLineAsync(CancellationTokenSource ended) => Task.Run(() =>
    {
        string? line = Console.ReadLine();
        if (line is null)
            ended.Cancel();
        return line;
    });
}
