using Microsoft.Extensions.Hosting;

namespace TcpKv.Engine.Hosting;

internal sealed record PortRegistration(int Port, Func<IServiceProvider, FrameHandler> CreateHandler, ListenerOptions? Options);

/// <summary>Ties the server to the host's life. Like any hosted service, it starts in the order added and stops in reverse.</summary>
internal sealed class TcpServerService(TcpServer server, IEnumerable<PortRegistration> ports, IServiceProvider provider) : IHostedService
{
    public Task StartAsync(CancellationToken cancellationToken)
    {
        foreach (PortRegistration port in ports) server.Listen(port.Port, () => port.CreateHandler(provider), port.Options);
        server.Start();
        return Task.CompletedTask;
    }

    public Task StopAsync(CancellationToken cancellationToken) => server.StopAsync(cancellationToken);
}
