using System.Buffers;
using TcpKv.Engine.Diagnostics;

namespace TcpKv.Engine.Core;

/// <summary>What one thread brings to the connections that it serves. Only that thread writes to it.</summary>
internal sealed class Worker(ArrayPool<byte> buffers, bool isShared)
{
    public Counters Counters;

    public ArrayPool<byte> Buffers { get; } = buffers;

    /// <summary>Whether other connections wait while a handler runs here.</summary>
    public bool IsShared { get; } = isShared;

    public Thread Thread { get; } = Thread.CurrentThread;

    /// <summary>The clock, as read at the start of this turn.</summary>
    public long Now { get; set; }

    /// <summary>The handler being called. With <see cref="Calls"/>, it lets the watchdog name one that blocks.</summary>
    public FrameHandler? Running { get; set; }

    public long Calls { get; private set; }

    public void BeginCall(FrameHandler handler)
    {
        Running = handler;
        Calls++;
    }
}
