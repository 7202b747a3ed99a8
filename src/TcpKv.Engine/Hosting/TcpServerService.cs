using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Options;

namespace TcpKv.Engine.Hosting;

internal sealed record PortRegistration(Action<TcpServer, IServiceProvider> Listen);

/// <summary>Ties the server to the host's life. Like any hosted service, it starts in the order added and stops in reverse.</summary>
internal sealed class TcpServerService(
    TcpServer server, IEnumerable<PortRegistration> ports, IOptions<HostOptions> host, IServiceProvider provider) : IHostedLifecycleService
{
    // After the drain come the resets, and the disposal of the last scopes.
    private static readonly TimeSpan TimeAfterDrain = TimeSpan.FromSeconds(5);

    public Task StartAsync(CancellationToken cancellationToken)
    {
        foreach (PortRegistration port in ports) port.Listen(server, provider);
        RefuseUnknownPorts();
        MakeRoomForDrain(host.Value);
        server.Start();
        return Task.CompletedTask;
    }

    // Before any service stops, so that a web server can still answer the readiness probe.
    public Task StoppingAsync(CancellationToken cancellationToken) => server.DelayDrainAsync(cancellationToken);

    public Task StopAsync(CancellationToken cancellationToken) => server.StopAsync(cancellationToken);

    public Task StartingAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StartedAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StoppedAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    // A misspelt name would leave a port without its TLS.
    private void RefuseUnknownPorts()
    {
        string[] names = [.. server.Listeners.Select(listener => listener.Options.Name)];
        if (server.Context.Options.Ports.Keys.Except(names, StringComparer.OrdinalIgnoreCase).FirstOrDefault() is { } unknown)
            throw new TcpServerStartException($"{TcpServerSection.Name}:Ports:{unknown} names no port. The program has {string.Join(", ", names)}.");
    }

    // Not done in an options callback: that runs as the host is built, which a bad setting of ours would then fail.
    private void MakeRoomForDrain(HostOptions options)
    {
        TimeSpan drain = TimeSpan.FromSeconds(server.Context.Options.DrainDelaySeconds + server.Context.Options.DrainTimeoutSeconds);
        TimeSpan limit = options.ShutdownTimeout;
        if (limit == new HostOptions().ShutdownTimeout)
        {
            if (drain + TimeAfterDrain > limit) options.ShutdownTimeout = drain + limit;
        }
        else if (limit != Timeout.InfiniteTimeSpan && limit < drain)
        {
            server.Context.Log.HostCutsDrain(limit.TotalSeconds, drain.TotalSeconds);
        }
    }
}
