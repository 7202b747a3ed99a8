using TcpKv.Engine;

namespace TcpKv.Testing;

/// <summary>The names by which a test picks what moves the bytes: any <see cref="IoModel"/>, or one of these.</summary>
public static class Contenders
{
    public const string Auto = nameof(IoModel.Auto);
    public const string ThreadPerConnection = nameof(IoModel.ThreadPerConnection);
    public const string EventLoop = nameof(IoModel.EventLoop);
    public const string MultiLoop = nameof(IoModel.MultiLoop);
    public const string IoUring = nameof(IoModel.IoUring);
    public const string Kestrel = "Kestrel";

    // Inline completions hold for a whole process, so these two run only as a ServerProcess.
    public const string EventLoopInline = EventLoop + InlineSuffix;
    public const string KestrelInline = Kestrel + InlineSuffix;

    private const string InlineSuffix = "Inline";

    /// <summary>CI names the models that must run here, with commas between, so that a broken start can't make their tests vanish.</summary>
    private const string RequiredVariable = "TCPKVTEST_REQUIRE_MODELS";

    private static readonly IoModel[] Required = [.. (Environment.GetEnvironmentVariable(RequiredVariable) ?? "")
        .Split(',', StringSplitOptions.TrimEntries | StringSplitOptions.RemoveEmptyEntries)
        .Select(name => Enum.Parse<IoModel>(name, ignoreCase: true))];

    private static readonly Lazy<string[]> Runnable = new(() =>
        [ThreadPerConnection, EventLoop, .. new[] { MultiLoop, IoUring }.Where(model => WhyNot(model) is null)]);

    /// <summary>The production models that this system can run, or must.</summary>
    public static IReadOnlyList<string> Production => Runnable.Value;

    public static IReadOnlyList<string> Textbook { get; } = [nameof(IoModel.Sequential), nameof(IoModel.ThreadPool), nameof(IoModel.BusyPoll)];

    /// <summary>The engine's reason for refusing a model on this system, or null if it runs, or must.</summary>
    public static string? WhyNot(string model)
    {
        // Its tests then fail, each with the engine's reason.
        if (Required.Contains(Enum.Parse<IoModel>(model)))
            return null;

        try
        {
            using var server = new TcpServer(new() { Model = Enum.Parse<IoModel>(model), Loops = 1 });
            server.Start();
            return null;
        }
        catch (TcpServerStartException refusal)
        {
            return refusal.Message;
        }
    }

    public static bool IsBaseline(string contender) => contender is Kestrel or KestrelInline;

    /// <summary>The options that select the contender, on a free port.</summary>
    internal static string[] OptionsFor(string contender) => contender switch
    {
        Kestrel => ["--Port", "0"],
        KestrelInline or EventLoopInline => [.. OptionsFor(contender[..^InlineSuffix.Length]), "--InlineCompletions", "true"],
        _ => ["--Port", "0", "--Model", contender],
    };
}
