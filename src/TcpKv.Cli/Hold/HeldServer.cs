using System.Net;
using System.Net.Sockets;
using TcpKv.Cli.Load;
using TcpKv.Client;

namespace TcpKv.Cli.Hold;

/// <summary>One server of a hold: where it is now, and which connections have yet to reach it.</summary>
internal sealed class HeldServer(ServerAddress name, AddressFamily family)
{
    private const long RetryDelay = 250 * Clock.Millisecond;

    private Task<IPAddress[]>? _lookUp;
    private SocketAddress? _address;
    private long _retryAt;
    private int _lookUps;

    public ServerAddress Name => name;

    public Queue<HeldConnection> Waiting { get; } = new();

    /// <summary>Connections that have been started and have had no reply yet.</summary>
    public int Opening { get; set; }

    /// <summary>Why the last attempt failed.</summary>
    public string? LastError { get; private set; }

    /// <summary>Gives the address to connect to. It never blocks, and gives null during a back-off or a DNS look-up.</summary>
    public SocketAddress? GetAddress(long now)
    {
        if (_address is not null || now < _retryAt)
            return _address;

        if (name.UnixSocketPath is { } path)
            return _address = new UnixDomainSocketEndPoint(path).Serialize();

        // A literal address has nothing to look up, and Dns refuses some, such as 0.0.0.0.
        _lookUp ??= IPAddress.TryParse(name.Host, out IPAddress? literal) ? Task.FromResult<IPAddress[]>([literal]) : Dns.GetHostAddressesAsync(name.Host);
        if (!_lookUp.IsCompleted)
            return null;

        // A name may have an address on which the server doesn't listen, as localhost has ::1. So each address is tried in turn.
        IPAddress[] found = _lookUp.IsCompletedSuccessfully
            ? [.. _lookUp.Result.Where(address => family is AddressFamily.Unspecified || address.AddressFamily == family).OrderBy(address => address.AddressFamily)]
            : [];
        if (found.Length > 0)
            _address = new IPEndPoint(found[_lookUps++ % found.Length], name.Port).Serialize();
        else
            BackOff(_lookUp.Exception?.GetBaseException().Message ?? "It has no address of the same kind as --SourceAddresses", now);
        _lookUp = null;
        return _address;
    }

    /// <summary>Pauses, and then looks the name up again: a restarted container has a new address.</summary>
    public void BackOff(string error, long now)
    {
        LastError = error;
        _address = null;
        if (now >= _retryAt)
            _retryAt = now + RetryDelay;
    }
}
