using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Logging.Console;
using TcpKv.Engine;
using TcpKv.Services.Admin;
using TcpKv.Services.Options;

namespace TcpKv.Services.Hosting;

/// <summary>The whole of the server's and the baseline's executables: arguments in, exit status out.</summary>
internal static class ServerProgram
{
    private const int Success = 0;
    private const int Failure = 1;
    private const int BadOptions = 2;

    /// <param name="arguments">The command line.</param>
    /// <param name="addBaseline">What makes this the Kestrel baseline; null for the server.</param>
    public static async Task<int> RunAsync(string[] arguments, Action<ServerSetup>? addBaseline = null)
    {
        bool isBaseline = addBaseline is not null;
        if (CommandLine.AsksForHelp(arguments))
        {
            Console.Write(HelpText.For(isBaseline));
            return Success;
        }

        try
        {
            var parsed = ParsedOptions.Parse(arguments, Environment.GetEnvironmentVariables(), isBaseline);
            if (parsed.Options.CheckHealth)
                return await HealthProbe.IsHealthyAsync(parsed.Options, Console.Out) ? Success : Failure;

            await ServeAsync(parsed, addBaseline);
            return Success;
        }
        catch (Exception error) when (error is OptionException or TcpServerStartException)
        {
            Console.Error.WriteLine(error.Message);
            return error is OptionException ? BadOptions : Failure;
        }
    }

    private static Task ServeAsync(ParsedOptions parsed, Action<ServerSetup>? addBaseline)
    {
        HostApplicationBuilder builder = ServerHost.CreateBuilder(parsed, addBaseline);
        AddConsole(builder.Logging);
        IHost host = builder.Build();
        if (parsed.Options.ExitWithStdin)
            StopWhenInputCloses(host.Services.GetRequiredService<IHostApplicationLifetime>());

        return host.RunAsync();
    }

    private static void AddConsole(ILoggingBuilder logging)
    {
        // A pipe that nobody reads must not block the loop that logs to it.
        logging.AddConsole(console => console.QueueFullMode = ConsoleLoggerQueueFullMode.DropWrite);
        logging.AddSimpleConsole(format =>
        {
            format.SingleLine = true;
            format.UseUtcTimestamp = true;
            format.TimestampFormat = "yyyy-MM-dd'T'HH:mm:ss.fff'Z' ";
        });
    }

    // However the parent ends, kill -9 included, the system closes its end of the pipe.
    private static void StopWhenInputCloses(IHostApplicationLifetime lifetime)
    {
        var watcher = new Thread(() =>
        {
            using Stream input = Console.OpenStandardInput();
            input.CopyTo(Stream.Null);
            lifetime.StopApplication();
        })
        { IsBackground = true, Name = "Stdin watcher" };
        lifetime.ApplicationStarted.Register(watcher.Start);
    }
}
