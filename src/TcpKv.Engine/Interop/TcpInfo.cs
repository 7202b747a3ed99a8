using System.Net.Sockets;
using System.Runtime.InteropServices;

namespace TcpKv.Engine.Interop;

/// <summary>The fields of Linux's <c>tcp_info</c> that tell how a connection's output is getting on.</summary>
[StructLayout(LayoutKind.Explicit, Size = 216)]
internal struct TcpInfo
{
    private const int OptionName = 11;
    private const byte ClosedState = 7;
    private const int AnswerMs = 2000;

    [FieldOffset(0)] private readonly byte _state;
    [FieldOffset(2)] private readonly byte _unansweredResends;
    [FieldOffset(3)] private readonly byte _unansweredProbes;
    [FieldOffset(16)] private readonly uint _segmentBytes;
    [FieldOffset(24)] private readonly uint _unacknowledgedSegments;
    [FieldOffset(44)] private readonly uint _lastDataSentMs;
    [FieldOffset(56)] private readonly uint _lastAckReceivedMs;
    [FieldOffset(120)] private readonly long _acknowledgedBytes;
    [FieldOffset(140)] private readonly uint _receivedSegments;
    [FieldOffset(144)] private readonly uint _unsentBytes;
    [FieldOffset(200)] private readonly long _sentBytes;
    [FieldOffset(208)] private readonly long _resentBytes;

    public readonly bool IsOutstanding => _unacknowledgedSegments > 0 || _unsentBytes > 0;

    public readonly long AcknowledgedBytes => _acknowledgedBytes;

    /// <summary>For how long the peer has left the kernel's questions unanswered.</summary>
    public readonly TimeSpan Silence => TimeSpan.FromMilliseconds(IsUnanswered ? _lastAckReceivedMs : 0);

    // A peer with a full window still acknowledges probes, and one that vanished is still sent to, so both must be recent.
    public readonly TimeSpan TimeSincePeerRead => TimeSpan.FromMilliseconds(Math.Max(_lastDataSentMs, _lastAckReceivedMs));

    /// <summary>How many bytes the kernel has been given for this connection.</summary>
    public readonly long BytesTaken => _sentBytes - _resentBytes + _unsentBytes;

    public readonly bool IsClosed => _state == ClosedState;

    // The kernel's questions come up to two minutes apart, so silence alone proves nothing.
    private readonly bool IsUnanswered =>
        _unansweredProbes > 1 || (_unansweredResends > 0 && _lastDataSentMs >= AnswerMs && _lastDataSentMs < _lastAckReceivedMs);

    /// <summary>On Linux neither is ever zero. gVisor fills in only a few fields, and its zeros mean "unknown".</summary>
    public readonly bool IsFilledIn => _segmentBytes > 0 && _receivedSegments > 0;

    /// <summary>Null where the system doesn't tell.</summary>
    public static TcpInfo? Read(int socket)
    {
        TcpInfo info = default;
        return OperatingSystem.IsLinux()
            && LinuxSocket.TryGetOption(socket, (int)ProtocolType.Tcp, OptionName, MemoryMarshal.AsBytes(new Span<TcpInfo>(ref info)))
            && info.IsFilledIn
            ? info
            : null;
    }
}
