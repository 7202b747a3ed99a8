using System.Net;
using System.Runtime.InteropServices;
using System.Security.Authentication;
using TcpKv.Client;

namespace TcpKv.Cli.Load;

/// <summary>TLS over another set's sockets. A connection counts as made once its handshake is over.</summary>
/// <param name="plain">The sockets.</param>
/// <param name="slots">How many there are.</param>
/// <param name="handshakeFor">How each slot's connections begin.</param>
internal sealed class TlsSocketSet(SocketSet plain, int slots, Func<int, TlsHandshake> handshakeFor) : SocketSet
{
    private const int ChunkBytes = 64 * 1024;

    private readonly Slot[] _slots = new Slot[slots];
    private readonly byte[] _received = new byte[ChunkBytes];
    private readonly List<Readiness> _ready = [];

    // Records that came with the end of a handshake, and that no socket will announce.
    private readonly List<int> _withUnreadRecords = [];

    public override int Connect(int slot, SocketAddress server, IPAddress? source) => AfterConnect(slot, plain.Connect(slot, server, source));

    public override int FinishConnect(int slot, SocketAddress server)
    {
        if (_slots[slot].Session is null)
            return AfterConnect(slot, plain.FinishConnect(slot, server));

        int received = Fill(slot);
        return received == 0 ? Fail("The server closed the connection during the TLS handshake. Is TLS on for that port?")
            : received == Failed ? Failed
            : ContinueHandshake(slot);
    }

    public override int Send(int slot, ReadOnlySpan<byte> bytes)
    {
        TlsSession session = _slots[slot].Session!;
        int taken = 0;
        while (taken < bytes.Length && session.Output.IsEmpty)
        {
            ReadOnlySpan<byte> chunk = bytes.Slice(taken, Math.Min(ChunkBytes, bytes.Length - taken));
            session.Encrypt(chunk);
            taken += chunk.Length;
            if (!TryFlush(slot))
                return Failed;
        }
        return taken == 0 ? WouldBlock : taken;
    }

    public override int Receive(int slot, Span<byte> buffer)
    {
        TlsSession session = _slots[slot].Session!;
        int received = session.HasWholeRecord && !session.HasEnded ? WouldBlock : Fill(slot);
        try
        {
            int count = session.Decrypt(buffer);
            return count > 0 ? count : session.HasEnded ? 0 : received > 0 ? WouldBlock : received;
        }
        catch (Exception error) when (error is IOException or AuthenticationException)
        {
            return Fail($"TLS failed: {error.GetBaseException().Message.TrimEnd('.')}. Does the server need a --TlsCertificate that it trusts?");
        }
    }

    public override void WatchWrites(int slot, bool watch)
    {
        _slots[slot].WantsRoom = watch;
        MatchWatch(slot);
    }

    public override void Close(int slot, bool reset)
    {
        plain.Close(slot, reset);
        _slots[slot].Session?.Close();
        _slots[slot] = default;
    }

    public override ReadOnlySpan<Readiness> Wait(long nanoseconds)
    {
        _ready.Clear();
        _ready.AddRange(_withUnreadRecords.Select(slot => new Readiness(slot, CanRead: true, CanWrite: false)));
        _withUnreadRecords.Clear();
        foreach (Readiness ready in plain.Wait(_ready.Count > 0 ? 0 : nanoseconds))
        {
            // A failure here shows again when the socket is read.
            if (ready.CanWrite && _slots[ready.Slot].Session is not null)
                TryFlush(ready.Slot);
            _ready.Add(ready);
        }
        return CollectionsMarshal.AsSpan(_ready);
    }

    public override void Dispose()
    {
        plain.Dispose();
        base.Dispose();
    }

    private int AfterConnect(int slot, int result)
    {
        if (result != 0)
            return result == Failed ? Fail(plain.LastError) : result;

        _slots[slot].Session = new TlsSession(handshakeFor(slot));
        return ContinueHandshake(slot);
    }

    private int ContinueHandshake(int slot)
    {
        TlsSession session = _slots[slot].Session!;
        try
        {
            session.ContinueHandshake();
        }
        catch (Exception error) when (error is IOException or AuthenticationException)
        {
            return Fail(error.Message.TrimEnd('.'));
        }
        if (session.IsEstablished && session.HasWholeRecord)
            _withUnreadRecords.Add(slot);
        return !TryFlush(slot) ? Failed : session.IsEstablished ? 0 : WouldBlock;
    }

    private int Fill(int slot)
    {
        int received = plain.Receive(slot, _received);
        if (received > 0)
            _slots[slot].Session!.NoteReceived(_received.AsSpan(0, received));
        return received == Failed ? Fail(plain.LastError) : received;
    }

    private bool TryFlush(int slot)
    {
        TlsSession session = _slots[slot].Session!;
        int sent = session.Output.IsEmpty ? 0 : plain.Send(slot, session.Output);
        if (sent == Failed)
        {
            Fail(plain.LastError);
            return false;
        }
        session.NoteSent(Math.Max(sent, 0));
        MatchWatch(slot);
        return true;
    }

    // A handshake waits for input, though to its owner it is a connect, which waits for room.
    private void MatchWatch(int slot)
    {
        ref Slot state = ref _slots[slot];
        bool watch = state.Session is { } session ? !session.Output.IsEmpty || (state.WantsRoom && session.IsEstablished) : state.WantsRoom;
        if (watch != state.IsWatching)
            plain.WatchWrites(slot, state.IsWatching = watch);
    }

    private record struct Slot(TlsSession? Session, bool WantsRoom, bool IsWatching);
}
