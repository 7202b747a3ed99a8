using System.Net.Sockets;

namespace TcpKv.Client;

/// <summary>The options for the TCP sockets to one server. A connection works without them, so a refusal is only a warning.</summary>
/// <param name="options">Where warnings go.</param>
/// <param name="unsentBytes">How much the kernel may queue that it hasn't sent yet, or null to leave that to it.</param>
internal sealed class SocketTuning(ConnectionOptions options, int? unsentBytes)
{
    private const int KeepAliveIdleSeconds = 60;
    private const int LinuxNotSentLowWater = 25;

    private readonly HashSet<string> _refused = [];

    public void Apply(Socket socket)
    {
        Set("TCP_NODELAY", () => socket.NoDelay = true);

        // Firewalls and overlay networks forget a quiet connection without telling either end.
        Set("SO_KEEPALIVE", () => socket.SetSocketOption(SocketOptionLevel.Socket, SocketOptionName.KeepAlive, true));
        Set("TCP_KEEPIDLE", () => socket.SetSocketOption(SocketOptionLevel.Tcp, SocketOptionName.TcpKeepAliveTime, KeepAliveIdleSeconds));

        if (unsentBytes is { } bytes && OperatingSystem.IsLinux())
            Set("TCP_NOTSENT_LOWAT", () => socket.SetRawSocketOption((int)SocketOptionLevel.Tcp, LinuxNotSentLowWater, BitConverter.GetBytes(bytes)));
    }

    private void Set(string option, Action set)
    {
        try
        {
            set();
        }
        catch (Exception error) when (error is SocketException or PlatformNotSupportedException)
        {
            if (_refused.Add(option))
                options.OnWarning($"This system refuses the socket option {option} ({error.Message.TrimEnd('.')}). Going on without it.");
        }
    }
}
