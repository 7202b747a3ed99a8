using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Spectre.Console.Cli;
using TcpKv.Engine;

namespace TcpKv.Cli.Compare;

/// <summary>The FanOut suite's server: a program on the library, which sends each line that it gets to every connection.</summary>
internal sealed class FanOutServerCommand : AsyncCommand<FanOutServerCommand.Settings>
{
    public const string Name = "fan-out-server";

    public override async Task<int> ExecuteAsync(CommandContext context, Settings settings, CancellationToken cancellationToken)
    {
        HostApplicationBuilder builder = Host.CreateEmptyApplicationBuilder(new());
        builder.Configuration.AddEnvironmentVariables();
        var everyone = new ConnectionGroup();
        builder.Services.AddTcpServer().AddKestrelModel().Listen(settings.Port, _ => new Handler(everyone), new() { Group = everyone });
        await builder.Build().RunAsync(cancellationToken);
        return ExitCodes.Success;
    }

    internal sealed class Settings : CommandSettings
    {
        [CommandOption("--Port <PORT>")]
        public int Port { get; init; }
    }

    private sealed class Handler(ConnectionGroup everyone) : FramedHandler(Framing.Lines)
    {
        // The empty line tells a client that it has joined.
        public override void OnConnect(ref Outbox outbox) => WriteFrame([], ref outbox);

        protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox) => everyone.Broadcast(ToFrame(payload));
    }
}
