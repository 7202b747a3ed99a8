using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Options;
using TcpKv.Engine;

namespace TcpKv.AspNetCore.Transport;

/// <summary>Keeps Kestrel serving for <see cref="TcpServerOptions.DrainDelaySeconds"/> after <c>ApplicationStopping</c>.</summary>
internal sealed class DrainDelay(IServiceProvider services) : IHostedLifecycleService
{
    public async Task StoppingAsync(CancellationToken cancellationToken)
    {
        double seconds = services.GetRequiredService<IOptions<TcpServerOptions>>().Value.DrainDelaySeconds;
        if (seconds == 0) return;

        // A signal has done this already, but the host's StopAsync would do it only after the delay.
        services.GetRequiredService<IHostApplicationLifetime>().StopApplication();

        // A server from AddTcpServer waits at this same point, and the two waits mustn't add up.
        Task delay = services.GetService<TcpServer>()?.DelayDrainAsync(cancellationToken) ?? Task.Delay(TimeSpan.FromSeconds(seconds), cancellationToken);
        await delay.ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
    }

    public Task StartingAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StartAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StartedAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StopAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StoppedAsync(CancellationToken cancellationToken) => Task.CompletedTask;
}
