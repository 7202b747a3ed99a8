using System.Net.Sockets;
using System.Runtime.InteropServices;

namespace TcpKv.Engine.Interop;

/// <summary>The fields of Linux's <c>tcp_info</c> that tell how a connection's output is getting on.</summary>
[StructLayout(LayoutKind.Explicit, Size = 216)]
internal struct TcpInfo
{
    private const int OptionName = 11;
    private const byte ClosedState = 7;

    [FieldOffset(0)] private readonly byte _state;
    [FieldOffset(44)] private readonly uint _lastDataSentMs;
    [FieldOffset(56)] private readonly uint _lastAckReceivedMs;
    [FieldOffset(144)] private readonly uint _unsentBytes;
    [FieldOffset(200)] private readonly long _sentBytes;
    [FieldOffset(208)] private readonly long _resentBytes;

    /// <summary>A peer with a full window still acknowledges probes, and one that vanished is still sent to, so both must be recent.</summary>
    public readonly TimeSpan TimeSincePeerRead => TimeSpan.FromMilliseconds(Math.Max(_lastDataSentMs, _lastAckReceivedMs));

    /// <summary>How many bytes the kernel has been given for this connection.</summary>
    public readonly long BytesTaken => _sentBytes - _resentBytes + _unsentBytes;

    public readonly bool IsClosed => _state == ClosedState;

    /// <summary>Null on other systems.</summary>
    public static TcpInfo? Read(int socket)
    {
        TcpInfo info = default;
        return OperatingSystem.IsLinux()
            && LinuxSocket.TryGetOption(socket, (int)ProtocolType.Tcp, OptionName, MemoryMarshal.AsBytes(new Span<TcpInfo>(ref info)))
            ? info
            : null;
    }
}
