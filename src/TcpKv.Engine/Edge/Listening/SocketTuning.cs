using System.Net.Sockets;

namespace TcpKv.Engine.Edge.Listening;

/// <summary>The options of a listening socket. Accepted sockets inherit them, which saves several system calls on each.</summary>
internal sealed class SocketTuning(ListenerOptions port, int backlog, EdgeLog log)
{
    // A peer that vanished is noticed two minutes after its last packet.
    private const int KeepAliveAfterSeconds = 60;
    private const int KeepAliveIntervalSeconds = 10;
    private const int KeepAliveProbes = 6;
    private const int LinuxTcpNotSentLowWater = 25;
    private const int WindowsPlainBacklog = 200;
    private const int WindowsLargestBacklog = 65535;

    public string PortName => port.Name;

    public EdgeLog Log => log;

    public int Backlog { get; } = OperatingSystem.IsWindows() ? WindowsBacklog(backlog) : backlog;

    /// <summary>Windows caps a plain number, and takes a larger one negated: its SOMAXCONN_HINT.</summary>
    private static int WindowsBacklog(int backlog) => backlog <= WindowsPlainBacklog ? backlog : -Math.Min(backlog, WindowsLargestBacklog);

    /// <summary>A server works without any of these, so one that the system refuses is only a warning.</summary>
    public void Apply(Socket socket)
    {
        Try("NoDelay", () => socket.NoDelay = true);
        Try("KeepAlive", () => socket.SetSocketOption(SocketOptionLevel.Socket, SocketOptionName.KeepAlive, true));
        SetTcp(SocketOptionName.TcpKeepAliveTime, "TcpKeepAliveTime", KeepAliveAfterSeconds);
        SetTcp(SocketOptionName.TcpKeepAliveInterval, "TcpKeepAliveInterval", KeepAliveIntervalSeconds);
        SetTcp(SocketOptionName.TcpKeepAliveRetryCount, "TcpKeepAliveRetryCount", KeepAliveProbes);
        if (port.KernelSendQueueBytes is { } bytes && OperatingSystem.IsLinux())
        {
            Try("TCP_NOTSENT_LOWAT", () =>
                socket.SetRawSocketOption((int)ProtocolType.Tcp, LinuxTcpNotSentLowWater, BitConverter.GetBytes(bytes)));
        }

        void SetTcp(SocketOptionName option, string name, int value) =>
            Try(name, () => socket.SetSocketOption(SocketOptionLevel.Tcp, option, value));
    }

    private void Try(string option, Action set)
    {
        try
        {
            set();
        }
        catch (Exception error) when (error is SocketException or PlatformNotSupportedException)
        {
            log.TuningRefused(option, error.Message);
        }
    }
}
