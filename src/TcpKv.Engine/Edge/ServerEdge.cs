using System.Net;
using Microsoft.Extensions.Logging;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Tls;

namespace TcpKv.Engine.Edge;

/// <summary>What all of one server's ports share at the network's edge. Any thread may call it.</summary>
internal sealed class ServerEdge(TcpServerOptions options, ILogger logger, TimeProvider time) : IDisposable
{
    private static readonly TimeSpan RenewalPeriod = TimeSpan.FromSeconds(2);

    private readonly long[] _failedHandshakes = new long[Enum.GetValues<HandshakeFault>().Length];
    private readonly Throttle[] _failureLines = [.. Enum.GetValues<HandshakeFault>().Select(_ => new Throttle(time))];
    private readonly List<ITimer> _renewals = [];

    public EdgeLog Log { get; } = new(logger);

    /// <summary>Null if there is no <see cref="TcpServerOptions.MaxConnectionsPerAddress"/>.</summary>
    public AddressLimit? AddressLimit { get; } = options.MaxConnectionsPerAddress is { } limit ? new AddressLimit(limit) : null;

    public HandshakeThreads Handshakes { get; } = new();

    public HandshakeLimiter HandshakeLimiter { get; } = new(options.MaxHandshakes ?? HandshakeLimiter.PermitsFor(GC.GetGCMemoryInfo().TotalAvailableMemoryBytes), time);

    public long FailedHandshakes(HandshakeFault fault) => Volatile.Read(ref _failedHandshakes[(int)fault]);

    public void NoteFailedHandshake(string port, IPEndPoint? peer, HandshakeFault fault, string? detail = null)
    {
        Interlocked.Increment(ref _failedHandshakes[(int)fault]);

        // A load balancer's health check connects and leaves, all day long.
        if (fault != HandshakeFault.Abandoned && _failureLines[(int)fault].TryPass(out long skipped))
            Log.HandshakeFailed(port, peer, detail is null ? $"{fault}" : $"{fault}: {EdgeLog.Printable(detail)}", skipped);
    }

    /// <summary>Has the port's files checked until the server stops.</summary>
    public void WatchForRenewal(TlsPort port)
    {
        lock (_renewals) _renewals.Add(time.CreateTimer(_ => port.Refresh(), null, RenewalPeriod, RenewalPeriod));
    }

    public void Dispose()
    {
        lock (_renewals) _renewals.ForEach(timer => timer.Dispose());
        Handshakes.Stop();
        HandshakeLimiter.Dispose();
    }
}
