using System.Buffers;
using System.Diagnostics.CodeAnalysis;
using System.Net.Security;
using System.Runtime.CompilerServices;
using TcpKv.Client;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Tls;

namespace TcpKv.Cli.Load;

/// <summary>The client's side of one TLS connection, with no socket: bytes go in and out, and nothing waits.</summary>
[SuppressMessage("Design", "CA1001", Justification = "The stream that it is handed to disposes it.")]
internal sealed class TlsSession : IBufferWriter<byte>
{
    private static readonly ArrayPool<byte> Pool = ArrayPool<byte>.Shared;

    private readonly RecordStream _records;
    private readonly Task<SslStream> _handshake;
    private ByteQueue _input;
    private ByteQueue _output;
    private ValueTaskAwaiter<int> _read;
    private byte[]? _readBuffer;

    public TlsSession(TlsHandshake handshake)
    {
        _records = new RecordStream(this);
        _handshake = handshake.RunAsync(_records, CancellationToken.None);
    }

    public bool IsEstablished => _handshake.IsCompletedSuccessfully;

    /// <summary>Whether the server has sent close_notify.</summary>
    public bool HasEnded { get; private set; }

    public bool HasWholeRecord => TlsRecord.Measure(_input.Span) != TlsRecord.Incomplete;

    /// <summary>What the socket has yet to take.</summary>
    public ReadOnlySpan<byte> Output => _output.Span;

    public void NoteSent(int count) => _output.Consume(count, Pool);

    public void NoteReceived(ReadOnlySpan<byte> bytes) => _input.Append(bytes, Pool);

    /// <summary>Throws why the handshake failed.</summary>
    public void ContinueHandshake()
    {
        while (!HasHandshakeEnded() && NextRecordLength() is > 0 and int length)
        {
            _records.Feed(_input.Segment.AsMemory(0, length));
            HasHandshakeEnded();
            _input.Consume(length, Pool);
        }
        if (_handshake.IsCompleted)
            _handshake.GetAwaiter().GetResult();
    }

    public void Encrypt(ReadOnlySpan<byte> bytes) => _handshake.Result.Write(bytes);

    /// <summary>Decrypts the whole records that fit, and gives their size.</summary>
    [SuppressMessage("Reliability", "CA2012", Justification = "The read is awaited once, when it has completed.")]
    public int Decrypt(Span<byte> plain)
    {
        int filled = 0;
        while (!HasEnded && plain.Length - filled >= TlsRecord.MaxPlainBytes && NextRecordLength() is > 0 and int length)
        {
            _records.Feed(_input.Segment.AsMemory(0, length));
            if (_readBuffer is null)
                _read = _handshake.Result.ReadAsync(_readBuffer = Pool.Rent(TlsRecord.MaxPlainBytes)).GetAwaiter();
            _input.Consume(length, Pool);

            // A session ticket has no data, and leaves the read waiting for the next record.
            if (!_read.IsCompleted)
                continue;

            int count = _read.GetResult();
            _readBuffer.AsSpan(0, count).CopyTo(plain[filled..]);
            Pool.Return(_readBuffer);
            _readBuffer = null;
            filled += count;
            HasEnded = count == 0;
        }
        return filled;
    }

    public void Close()
    {
        if (IsEstablished)
            _handshake.Result.Dispose();
        _input.Clear(Pool);
        _output.Clear(Pool);
    }

    Span<byte> IBufferWriter<byte>.GetSpan(int sizeHint) => _output.Reserve(Math.Max(sizeHint, 1), Pool);

    Memory<byte> IBufferWriter<byte>.GetMemory(int sizeHint) => throw new NotSupportedException();

    void IBufferWriter<byte>.Advance(int count) => _output.Commit(count);

    private bool HasHandshakeEnded()
    {
        SpinWait.SpinUntil(() => _handshake.IsCompleted || _records.IsWaiting);
        return _handshake.IsCompleted;
    }

    private int NextRecordLength() => TlsRecord.Measure(_input.Span) is not TlsRecord.Invalid and int length
        ? length
        : throw new IOException("The server doesn't speak TLS on this port");
}
