using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Loops;

namespace TcpKv.Engine.Models.IoUring;

/// <summary>A loop on io_uring: one system call per round sends every reply and collects the next requests.</summary>
internal sealed class RingLoop : Loop
{
    // As many receives as the processor can fetch memory for at once, and still find it in its first cache.
    private const int BatchSize = 32;
    private const int PrefetchPasses = 2;

    private readonly Queue<RingConnection> _starved = new();
    private List<RingConnection> _quietSenders = [];
    private List<RingConnection> _confirming = [];

    public RingLoop(LoopModel model) : base(model)
    {
        Sizes = Server.Options.RingSizes ?? RingSizes.For(Server.Budget.AvailableBytes, model.LoopCount);
        try
        {
            Ring = new Ring(Sizes.Submissions, Sizes.Completions);
            Buffers = new ProvidedBuffers(Ring, Sizes.Buffers, Sizes.BufferBytes);
        }
        catch
        {
            Ring?.Dispose();
            base.Dispose();
            throw;
        }
        WatchSignal(Signals.WakeDescriptor);
        WatchSignal(Signals.TimerDescriptor);
    }

    public RingSizes Sizes { get; }

    public Ring Ring { get; }

    public ProvidedBuffers Buffers { get; }

    /// <summary>For the one receive that a short-lived connection makes outside the ring.</summary>
    public byte[] FirstRequestBuffer { get; } = new byte[16 * 1024];

    /// <summary>Set when something waits for a quiet send, whose success wakes nobody.</summary>
    public bool MustNotBlock { get; set; }

    /// <summary>Has <see cref="RingConnection.ConfirmQuietSend"/> called once the kernel has reported any send that fell short.</summary>
    public void AwaitConfirmation(RingConnection connection) => _quietSenders.Add(connection);

    /// <summary>Has <see cref="RingConnection.EndStarvation"/> called in order, so that no connection loses every race for a buffer.</summary>
    public void AwaitBuffer(RingConnection connection) => _starved.Enqueue(connection);

    public override void Dispose()
    {
        // The last closes may still be queued.
        Ring.Enter(mayBlock: false);
        Ports.ForEach(port => port.AcceptPoller?.Dispose());
        Buffers.Dispose();
        Ring.Dispose();
        base.Dispose();
    }

    protected override bool Poll(bool mayBlock)
    {
        for (int fed = 0; fed < Sizes.Buffers && _starved.TryDequeue(out RingConnection? starved); fed++) starved.EndStarvation();
        // Any loop's accept on any port may have used up the room that a multishot accept here relies on.
        WatchPorts();
        Ring.Enter(mayBlock && !MustNotBlock && _starved.Count == 0);
        MustNotBlock = false;
        Worker.Now = Server.ReadClock();

        int count = Ring.CompletionCount;
        if (_quietSenders.Count > 0) SettleQuietSends(count);
        for (int start = 0; start < count; start += BatchSize) DispatchBatch(start, Math.Min(start + BatchSize, count));
        Ring.ReleaseCompletions(count);
        return count > 0;
    }

    protected override void WatchPorts()
    {
        for (int index = 0; index < Ports.Count; index++) WatchPort(index);
    }

    protected override LoopConnection CreateConnection(Listener listener, int socket) => new RingConnection(this, listener, socket);

    private RingConnection ConnectionAt(int slot) => (RingConnection)Connections[slot]!;

    private void SettleQuietSends(int completions)
    {
        for (int index = 0; index < completions; index++)
        {
            var token = RingToken.From(Ring.CompletionAt(index).Token);
            if (token.Operation == RingOperation.Send) ConnectionAt(token.Index).ExpectSendCompletion();
        }

        // A missing completion proves nothing while the kernel still holds completions back.
        MustNotBlock = Ring.HasOverflowed;
        if (MustNotBlock) return;

        (_confirming, _quietSenders) = (_quietSenders, _confirming);
        foreach (RingConnection connection in _confirming) connection.ConfirmQuietSend();
        _confirming.Clear();
    }

    private void DispatchBatch(int start, int end)
    {
        for (int pass = 0; pass < PrefetchPasses && end - start > 1; pass++)
        {
            for (int index = start; index < end; index++)
            {
                Completion completion = Ring.CompletionAt(index);
                if (completion.HasBuffer && completion.Result > 0)
                    ConnectionAt(RingToken.From(completion.Token).Index).Prefetch(Buffers.Read(completion.BufferId, completion.Result), pass);
            }
        }
        for (int index = start; index < end; index++) Dispatch(Ring.CompletionAt(index));
    }

    private void Dispatch(Completion completion)
    {
        (RingOperation operation, int index) = RingToken.From(completion.Token);
        switch (operation)
        {
            case RingOperation.Receive:
                ConnectionAt(index).OnReceived(completion);
                break;
            case RingOperation.Send:
                ConnectionAt(index).OnSent(completion.Result);
                break;
            case RingOperation.Accept:
                if (!completion.HasMore) Ports[index].State = AcceptState.Idle;
                OnAccepted(Ports[index], completion.Result);
                break;
            case RingOperation.AcceptReady:
                Ports[index].State = AcceptState.Idle;
                for (int budget = BatchSize; budget > 0 && TryAccept(Ports[index]);) budget--;
                break;
            case RingOperation.Signal when !completion.HasMore:
                WatchSignal(index);
                break;
        }
    }

    private void WatchSignal(int descriptor) => Ring.Watch(descriptor, new RingToken(RingOperation.Signal, descriptor).Bits);

    private void WatchPort(int index)
    {
        Port port = Ports[index];
        ulong token = new RingToken(RingOperation.Accept, index).Bits;
        if (port.State == AcceptState.Idle && ShouldAccept(port) && (port.Listener.IsUnixSocket || port.Socket.IsInherited))
        {
            AwaitClient(port, index);
        }
        else if (port.State == AcceptState.Idle && ShouldAccept(port))
        {
            port.State = SuitsMultishotAccept(port) ? AcceptState.Continuous : AcceptState.Single;
            Ring.Accept(port.Descriptor, multishot: port.State == AcceptState.Continuous, token);
        }
        else if (port.State == AcceptState.Continuous && !(ShouldAccept(port) && SuitsMultishotAccept(port)))
        {
            port.State = AcceptState.Cancelling;
            Ring.Cancel(token);
        }
    }

    // An operation keeps its socket listening for some milliseconds after the process is killed, and the next server
    // would take the file for a live one's. An epoll instance holds no such reference.
    // On an inherited socket, an accept in the kernel would go on taking the next server's clients until it was cancelled.
    private void AwaitClient(Port port, int index)
    {
        if (port.AcceptPoller is null)
        {
            port.AcceptPoller = new Epoll();
            Errno.ThrowIfFailed(port.AcceptPoller.Add(port.Descriptor, EpollEvents.In, index), "epoll_ctl");
        }
        port.State = AcceptState.Single;
        Ring.WatchOnce(port.AcceptPoller.Descriptor, new RingToken(RingOperation.AcceptReady, index).Bits);
    }

    // Multishot accepts take every port's whole listen queue before the limit can refuse any of it, so they need that many
    // spare descriptors. A multishot accept also stays first in line, which would leave one loop with all the short-lived connections.
    private bool SuitsMultishotAccept(Port port) =>
        Server.Admission.DescriptorRoom - Server.Admission.Open > (long)Server.Options.Backlog * Ports.Count
        && (IsOnlyLoop || !port.Listener.Options.ShortLived);
}
