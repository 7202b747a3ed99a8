using System.Net;

namespace TcpKv.Engine.Core;

/// <summary>
/// What a model does for one <see cref="Connection"/>: it works the socket, keeps one deadline, and runs the connection
/// when asked. It is a base class, so that the core's half and the model's are one object.
/// </summary>
internal abstract class ConnectionDriver
{
    private bool _isScheduled;

    /// <summary>This connection's index in its model's <see cref="DeadlineHeap"/>.</summary>
    public int HeapIndex { get; set; } = DeadlineHeap.Absent;

    public virtual ISocketProbe Probe => NoProbe.Instance;

    /// <summary>The system's handle for the socket, valid until the handler has been told of the close, or -1.</summary>
    public virtual nint SocketHandle => -1;

    /// <summary>Whether the model may still hold bytes after it has said that they were sent.</summary>
    public virtual bool BuffersOutput => false;

    /// <summary>Has <see cref="Connection.Advance"/> called soon. Any thread may ask.</summary>
    public void Schedule()
    {
        if (!Interlocked.Exchange(ref _isScheduled, true)) Enqueue();
    }

    /// <summary>Like <see cref="Schedule"/>, but leaves the waking of a sleeping loop to the caller, who may have more to queue.</summary>
    public IWakeable? ScheduleWithoutWake() => Interlocked.Exchange(ref _isScheduled, true) ? null : EnqueueWithoutWake();

    /// <summary>The model calls this as it begins the run that <see cref="Enqueue"/> asked for.</summary>
    public void BeginScheduledRun() => Interlocked.Exchange(ref _isScheduled, false);

    /// <summary>Starts sending. It never blocks, and reports an error as a send in flight followed by an abort.</summary>
    /// <param name="bytes">They stay in place until the send has ended.</param>
    /// <param name="isLast">The FIN follows at once, so both may leave in one packet.</param>
    /// <param name="sent">How many bytes were taken during this call.</param>
    /// <returns>True if all were taken. Otherwise the send is in flight until <see cref="Connection.SendCompleted"/>.</returns>
    public abstract bool Send(ArraySegment<byte> bytes, bool isLast, out int sent);

    /// <summary>
    /// Sends FIN. A model that still buffers output returns false, and calls <see cref="Connection.SendCompleted"/> to be
    /// asked again.
    /// </summary>
    public abstract bool TryShutdownSend();

    /// <summary>
    /// Called once. A send in flight must still be reported to <see cref="Connection.SendCompleted"/>, which frees its buffer.
    /// </summary>
    protected abstract void CloseSocket(bool reset);

    /// <summary>Arranges for <see cref="BeginScheduledRun"/> and then a run. Any thread may call it.</summary>
    protected abstract void Enqueue();

    /// <summary>The same, but may return what must still be woken.</summary>
    protected virtual IWakeable? EnqueueWithoutWake()
    {
        Enqueue();
        return null;
    }

    /// <summary>Asks for a run at <paramref name="due"/>, in place of any earlier request, or for none.</summary>
    protected abstract void ArmDeadline(long due);

    protected abstract IPEndPoint? FindRemoteEndPoint();
}
