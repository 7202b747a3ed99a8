using System.Buffers;
using System.Diagnostics;
using System.Net.Security;
using System.Runtime.CompilerServices;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>Either end of a TLS connection, with no socket: whole records go in, bytes come out, and nothing waits. One thread at a time may use it.</summary>
internal sealed class RecordLayer : IDisposable
{
    private readonly RecordStream _records;
    private readonly Task<SslStream> _handshake;

    // A record with no data, such as a key update, leaves a read waiting, with its buffer, for the next.
    private ValueTaskAwaiter<int> _read;
    private byte[]? _readBuffer;

    /// <param name="authenticate">Runs the handshake over the stream that it is given, and disposes what it made if that fails.</param>
    /// <param name="output">Takes the bytes for the peer.</param>
    public RecordLayer(Func<Stream, Task<SslStream>> authenticate, Action<ReadOnlySpan<byte>> output)
    {
        _records = new RecordStream(output);
        _handshake = authenticate(_records);
    }

    public bool IsEstablished => _handshake.IsCompletedSuccessfully;

    /// <summary>Only once it <see cref="IsEstablished"/>. Writing to it encrypts.</summary>
    public SslStream Stream => _handshake.Result;

    public int HeldBytes => _readBuffer?.Length ?? 0;

    public void RedirectOutput(Action<ReadOnlySpan<byte>> output) => _records.Output = output;

    /// <summary>Gives the handshake whole records for as long as it wants them, and returns their size. It throws why the handshake failed.</summary>
    public int ContinueHandshake(ReadOnlyMemory<byte> input)
    {
        int used = 0;
        while (!HasHandshakeEnded() && TlsRecord.Measure(input.Span[used..]) is > 0 and int length)
        {
            _records.Feed(input.Slice(used, length));
            used += length;
        }
        if (_handshake.IsCompleted) _handshake.GetAwaiter().GetResult();
        return used;
    }

    /// <summary>Decrypts one whole record. False if it held no data. It throws if the record is forged, or is an alert.</summary>
    /// <param name="record">It is no longer needed afterwards.</param>
    /// <param name="pool">What <paramref name="plain"/> is rented from.</param>
    /// <param name="plain">The data, or none for close_notify. The caller returns its array to the pool.</param>
    public bool TryDecrypt(ReadOnlyMemory<byte> record, ArrayPool<byte> pool, out ArraySegment<byte> plain)
    {
        plain = default;
        _records.Feed(record);
        if (_readBuffer is null)
        {
            _readBuffer = pool.Rent(TlsRecord.MaxPlainBytes);
#pragma warning disable CA2012 // It is awaited once, when it has completed.
            _read = Stream.ReadAsync(_readBuffer).GetAwaiter();
#pragma warning restore CA2012
        }
        if (!_read.IsCompleted) return _records.IsWaiting ? false : throw new IOException("The TLS library neither read the record nor asked for another.");

        (byte[] buffer, ValueTaskAwaiter<int> read) = (_readBuffer, _read);
        (_readBuffer, _read) = (null, default);
        try
        {
            plain = new ArraySegment<byte>(buffer, 0, read.GetResult());
        }
        catch
        {
            pool.Return(buffer);
            throw;
        }
        Debug.Assert(!_records.HasInput, "A record is read whole.");
        return true;
    }

    public void WriteCloseNotify()
    {
        try
        {
            // It never waits here.
            Stream.ShutdownAsync().GetAwaiter().GetResult();
        }
        catch (Exception error) when (error is not OutOfMemoryException)
        {
            // The FIN is all that a broken session can get.
        }
    }

    public void Dispose()
    {
        if (IsEstablished) Stream.Dispose();
        else _records.CancelRead();

        // The buffer is left to the garbage collector, since the read that has it never ends.
        _readBuffer = null;
    }

    // The runtime runs a step on the thread that feeds it, but doesn't promise to.
    private bool HasHandshakeEnded()
    {
        SpinWait.SpinUntil(() => _handshake.IsCompleted || _records.IsWaiting);
        return _handshake.IsCompleted;
    }
}
