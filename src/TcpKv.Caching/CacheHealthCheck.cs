using Microsoft.Extensions.Diagnostics.HealthChecks;
using TcpKv.Client;

namespace TcpKv.Caching;

internal sealed class CacheHealthCheck(CoTcpClient client) : IHealthCheck
{
    public async Task<HealthCheckResult> CheckHealthAsync(HealthCheckContext context, CancellationToken cancellationToken = default)
    {
        try
        {
            await client.PingAsync(cancellationToken).ConfigureAwait(false);
            return HealthCheckResult.Healthy();
        }
        catch (TcpKvException error)
        {
            return new HealthCheckResult(context.Registration.FailureStatus, error.Message, error);
        }
    }
}
