using System.Net;
using TcpKv.Services.Options;

namespace TcpKv.Services.Admin;

/// <summary><c>--CheckHealth true</c>: a health check for a container that has no shell and no curl.</summary>
internal static class HealthProbe
{
    private static readonly TimeSpan Timeout = TimeSpan.FromSeconds(5);

    public static async Task<bool> IsHealthyAsync(ServerOptions options, TextWriter output)
    {
        if (options.AdminPort is not > 0)
            throw new OptionException("CheckHealth needs the AdminPort of the running server.");

        var address = new Uri($"http://{new IPEndPoint(Reachable(options.AdminAddress), options.AdminPort.Value)}{AdminPort.HealthPath}");
        using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false, AllowAutoRedirect = false }) { Timeout = Timeout };
        try
        {
            using HttpResponseMessage reply = await client.GetAsync(address);
            await output.WriteLineAsync($"{address}: {(int)reply.StatusCode} {reply.StatusCode}");
            return reply.IsSuccessStatusCode;
        }
        catch (Exception error) when (error is HttpRequestException or TaskCanceledException)
        {
            await output.WriteLineAsync($"{address}: {error.Message}");
            return false;
        }
    }

    /// <summary>"Every address" can be listened on, but not connected to.</summary>
    private static IPAddress Reachable(IPAddress bound) =>
        bound.Equals(IPAddress.Any) ? IPAddress.Loopback : bound.Equals(IPAddress.IPv6Any) ? IPAddress.IPv6Loopback : bound;
}
