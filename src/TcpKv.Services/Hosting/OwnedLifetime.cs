using Microsoft.Extensions.Hosting;

namespace TcpKv.Services.Hosting;

/// <summary>For a host that its owner stops. The default lifetime would take over the process's signals.</summary>
internal sealed class OwnedLifetime : IHostLifetime
{
    public Task WaitForStartAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StopAsync(CancellationToken cancellationToken) => Task.CompletedTask;
}
