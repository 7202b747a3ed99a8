using System.Diagnostics;
using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;

namespace TcpKv.Client;

/// <summary>How a client connects and reconnects.</summary>
public abstract class ConnectionOptions
{
    private protected ConnectionOptions()
    {
    }

    /// <summary>How long one attempt may take, DNS look-up and TLS handshake included. The default is 3 seconds.</summary>
    public TimeSpan ConnectTimeout { get; init => field = PositiveOrInfinite(value); } = TimeSpan.FromSeconds(3);

    /// <summary>The pause after the first failed attempt, which doubles with each further one. The default is 50 ms.</summary>
    public TimeSpan MinReconnectDelay { get; init => field = Positive(value); } = TimeSpan.FromMilliseconds(50);

    /// <summary>The longest pause between attempts. The default is 1 second.</summary>
    public TimeSpan MaxReconnectDelay { get; init => field = Positive(value); } = TimeSpan.FromSeconds(1);

    /// <summary>Turns TLS on. The default, null, is plain text.</summary>
    public TlsClientOptions? Tls { get; init; }

    /// <summary>
    /// Hears of trouble that fails no call, such as a socket option that the system refuses, once for each server.
    /// The default is <see cref="Trace.TraceWarning(string)"/>.
    /// </summary>
    public Action<string> OnWarning
    {
        get;
        init => field = value ?? throw new ArgumentNullException(nameof(OnWarning));
    } = static text => Trace.TraceWarning(text);

    internal Func<string, CancellationToken, Task<IPAddress[]>> Resolve { get; init; } = Dns.GetHostAddressesAsync;

    /// <summary>Lets a test choose the local port, which is otherwise the system's choice.</summary>
    internal Action<Socket>? BeforeConnect { get; init; }

    private protected static TimeSpan PositiveOrInfinite(TimeSpan value, [CallerMemberName] string option = "") =>
        value == Timeout.InfiniteTimeSpan ? value : Positive(value, option);

    private protected static TimeSpan Positive(TimeSpan value, [CallerMemberName] string option = "") =>
        value.TotalMilliseconds is >= 1 and <= int.MaxValue
            ? value
            : throw new ArgumentOutOfRangeException(option, value, $"{option} must be from 1 ms to 24 days.");

    private protected static int Positive(int value, [CallerMemberName] string option = "")
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(value, option);
        return value;
    }
}
