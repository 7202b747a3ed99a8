using System.Text;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using TcpKv.Engine;
using TcpKv.Services.Admin;
using TcpKv.Services.Options;
using TcpKv.Services.Stdio;

namespace TcpKv.Services.Hosting;

/// <summary>The whole of a server's executable: arguments in, exit status out.</summary>
internal static class ServerProgram
{
    private const int Success = 0;
    private const int Failure = 1;
    private const int BadOptions = 2;

    public static Task<int> RunAsync(string[] arguments) => RunAsync(arguments, ServerEdition.Standard);

    public static async Task<int> RunAsync(string[] arguments, ServerEdition edition)
    {
        // Otherwise a file or pipe gets the console's old code page.
        if (OperatingSystem.IsWindows())
            Console.OutputEncoding = Encoding.UTF8;

        if (CommandLine.AsksForHelp(arguments))
        {
            Console.Write(HelpText.For(edition));
            return Success;
        }

        try
        {
            var parsed = ParsedOptions.Parse(arguments, Environment.GetEnvironmentVariables(), edition);
            if (parsed.Options.CheckHealth)
                return await HealthProbe.IsHealthyAsync(parsed.Options, Console.Out) ? Success : Failure;

            await ServeAsync(parsed);
            return Success;
        }
        catch (Exception error) when (error is OptionException or TcpServerStartException)
        {
            Console.Error.WriteLine(error.Message);
            return error is OptionException ? BadOptions : Failure;
        }
    }

    private static async Task ServeAsync(ParsedOptions parsed)
    {
        AvailableMemory.OfThisProcess.BoundTheHeap();
        HostApplicationBuilder builder = ServerHost.CreateBuilder(parsed);
        ConsoleLog.Add(builder.Logging, parsed.Options.LogFormat);
        builder.Services.AddHostedService(services => MemoryReturn.For(services.GetRequiredService<TcpServer>()));

        IHost host = builder.Build();
        var lifetime = host.Services.GetRequiredService<IHostApplicationLifetime>();
        Systemd.NotifyOf(lifetime);
        if (parsed.Options.ExitWithStdin)
            StopWhenInputCloses(lifetime);

        await ServerHost.RunAsync(host);
    }

    // However the parent ends, kill -9 included, the system closes its end of the pipe.
    private static void StopWhenInputCloses(IHostApplicationLifetime lifetime)
    {
        var watcher = new Thread(Watch) { IsBackground = true, Name = "Stdin watcher" };
        lifetime.ApplicationStarted.Register(watcher.Start);

        void Watch()
        {
            try
            {
                using Stream input = StandardStream.OpenInput();
                input.CopyTo(Stream.Null);
            }
            catch (Exception error) when (error is IOException or UnauthorizedAccessException)
            {
                // Input that can't be read, such as a socket that was reset, has no parent behind it either.
            }

            lifetime.StopApplication();
        }
    }
}
