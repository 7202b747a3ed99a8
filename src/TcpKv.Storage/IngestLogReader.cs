using System.Runtime.CompilerServices;
using TcpKv.Storage.Log;
using TcpKv.Wire;

namespace TcpKv.Storage;

/// <summary>
/// Reads the messages of an ingest log in order, while its server writes and rotates it. One thread may use it at a time.
/// </summary>
/// <remarks>
/// Nothing is passed over in silence: the <c>onGap</c> callback is told first, during the read that finds the gap. It
/// may throw to stop there. After any exception from a read, open a new reader at <see cref="Position"/>.
/// </remarks>
public sealed class IngestLogReader : IDisposable
{
    private static readonly TimeSpan PollInterval = TimeSpan.FromMilliseconds(50);

    private readonly IRecordSource _source;
    private LogPosition _position;
    private LogMessage _senderAndTime;
    private ReadOnlyMemory<byte> _unread;
    private bool _isDisposed;

    private IngestLogReader(IRecordSource source, LogPosition position)
    {
        _source = source;
        _position = position;
    }

    /// <summary>
    /// The position after all that has been read. It also moves past rotations and gaps, so it is the best one to save
    /// when <see cref="TryRead"/> has returned false.
    /// </summary>
    public LogPosition Position => _position;

    /// <summary>Reads a log with its rotated files, from whole commits only, which the reader makes sure are on disk.</summary>
    /// <param name="path">The server's <c>IngestLog</c>.</param>
    /// <param name="position">Where to go on from. The default is the start of the oldest rotated file.</param>
    /// <param name="onGap">Told of each part of the log that can't be read.</param>
    /// <exception cref="FileNotFoundException">There is neither the file nor a rotated one.</exception>
    /// <exception cref="InvalidDataException">The file is not a log that this version can read.</exception>
    public static IngestLogReader Open(string path, LogPosition position, Action<LogGap> onGap) =>
        new(Follow(path, skipsRotated: false, onGap), position);

    /// <summary>Like <see cref="Open"/>, but starts at the first message of the current file.</summary>
    /// <inheritdoc cref="Open" path="/exception"/>
    public static IngestLogReader OpenCurrent(string path, Action<LogGap> onGap) =>
        new(Follow(path, skipsRotated: true, onGap), default);

    /// <summary>
    /// Reads one file once through, for example as it is unpacked. It gives every valid message, also those of a last
    /// commit that is unfinished, and flushes nothing.
    /// </summary>
    /// <param name="stream">The file, from its start. It is left open.</param>
    /// <param name="name">What to call it in a <see cref="LogGap"/>.</param>
    /// <param name="onGap">Told of each part of the file that can't be read.</param>
    /// <exception cref="InvalidDataException">The stream is not a log that this version can read.</exception>
    public static IngestLogReader OpenStream(Stream stream, string name, Action<LogGap> onGap)
    {
        ArgumentNullException.ThrowIfNull(stream);
        ArgumentNullException.ThrowIfNull(onGap);
        return new IngestLogReader(new StreamSource(stream, name, onGap), default);
    }

    /// <summary>Gives the next message. False means that there is none yet: a later call may find more.</summary>
    /// <exception cref="IOException">A file of the log can't be read or flushed.</exception>
    public bool TryRead(out LogMessage message)
    {
        ObjectDisposedException.ThrowIf(_isDisposed, this);
        while (_unread.IsEmpty)
        {
            if (!_source.TryRead(ref _position, out LogRecord record))
            {
                message = default;
                return false;
            }

            Take(record);
        }

        int size = IngestFrame.ParseMessage(_unread.Span, out ulong id, out _);
        _position = _position with { MessagesRead = _position.MessagesRead + 1 };
        message = _senderAndTime with { Id = id, Payload = _unread[IngestFrame.HeaderBytes..size], Position = _position };
        _unread = _unread[size..];
        return true;
    }

    /// <summary>Gives each message, and waits for more until it is cancelled. It polls 20 times a second.</summary>
    public async IAsyncEnumerable<LogMessage> FollowAsync([EnumeratorCancellation] CancellationToken cancellationToken = default)
    {
        while (true)
        {
            cancellationToken.ThrowIfCancellationRequested();
            if (TryRead(out LogMessage message))
                yield return message;
            else
                await Task.Delay(PollInterval, cancellationToken).ConfigureAwait(false);
        }
    }

    /// <summary>Closes the files that the reader has opened.</summary>
    public void Dispose()
    {
        _isDisposed = true;
        _source.Dispose();
    }

    private static LogFollower Follow(string path, bool skipsRotated, Action<LogGap> onGap)
    {
        ArgumentException.ThrowIfNullOrEmpty(path);
        ArgumentNullException.ThrowIfNull(onGap);
        path = Path.GetFullPath(path);
        try
        {
            using FileStream file = LogReader.OpenFile(path);
            _ = file.CanSeek ? new LogReader(file) : throw new InvalidDataException("it is not a regular file");
        }
        catch (FileNotFoundException) when (LogChain.Read(path, skipsUnreadable: true).Files.Count > 0)
        {
            // The server is between two files, or died there.
        }

        return new LogFollower(path, skipsRotated, onGap);
    }

    private void Take(LogRecord record)
    {
        ReadOnlySpan<byte> messages = record.Messages;
        for (int skipped = 0; skipped < _position.MessagesRead && !messages.IsEmpty; skipped++)
            messages = messages[IngestFrame.ParseMessage(messages, out _, out _)..];

        if (messages.IsEmpty)
            return;

        _unread = messages.ToArray();
        _senderAndTime = new LogMessage { Sender = record.Sender, ReceivedAt = record.ReceivedAt };
    }
}
