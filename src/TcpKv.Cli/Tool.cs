using System.Globalization;
using System.Net.Sockets;
using System.Reflection;
using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Client;
using TcpKv.Services.Options;

namespace TcpKv.Cli;

/// <summary>Runs a command, and turns its errors into messages and exit statuses.</summary>
internal static class Tool
{
    public const string Name = "tcpkv";

    public static string Version { get; } = typeof(Tool).Assembly.GetCustomAttribute<AssemblyInformationalVersionAttribute>()!.InformationalVersion;

    /// <summary>Runs a command line. A command gets <paramref name="console"/> by asking for it in its constructor.</summary>
    public static async Task<int> RunAsync(
        IReadOnlyList<string> args, IAnsiConsole console, TextWriter error, CancellationToken cancellation)
    {
        var app = new CommandApp();
        app.Configure(config => Configure(config.ConfigureConsole(console)));
        try
        {
            return await app.RunAsync(Keys.LiteralWords.Escape(args), cancellation);
        }
        catch (OperationCanceledException) when (cancellation.IsCancellationRequested)
        {
            return ExitCodes.Interrupted;
        }
        catch (Exception exception) when (ForUser(exception, args) is { } failure)
        {
            await error.WriteLineAsync($"tcpkv: {failure.Message}");
            return failure.ExitCode;
        }
    }

    private static void Configure(IConfigurator config)
    {
        config.SetApplicationName(Name)
            .SetApplicationCulture(CultureInfo.InvariantCulture)
            .UseAssemblyInformationalVersion()
            .CaseSensitivity(CaseSensitivity.None)
            .UseStrictParsing()
            .SetInterceptor(new RepeatedFlags())
            .PropagateExceptions();

        Commands.AddTo(config);
    }

    /// <summary>Null for a fault of the tool's own, which keeps its stack trace.</summary>
    private static CliException? ForUser(Exception exception, IReadOnlyList<string> args) => exception switch
    {
        CliException known => known,
        OptionException => CliException.Usage(exception.Message),
        CommandParseException or CommandRuntimeException =>
            CliException.Usage(new UsageAdvice(args, CommandCatalog.Of(Configure)).For(exception.Message)),
        IOException or UnauthorizedAccessException or SocketException or TcpKvException => new CliException(exception.Message),
        _ => null,
    };
}
