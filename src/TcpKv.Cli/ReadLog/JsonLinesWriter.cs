using System.Buffers;
using System.Text.Json;
using TcpKv.Storage;

namespace TcpKv.Cli.ReadLog;

/// <summary>Writes messages as JSON Lines.</summary>
internal sealed class JsonLinesWriter : IDisposable
{
    private const int FlushAtBytes = 64 * 1024;

    private readonly Stream _output;
    private readonly ArrayBufferWriter<byte> _lines = new(2 * FlushAtBytes);
    private readonly Utf8JsonWriter _json;
    private LogMessage _last;
    private JsonEncodedText _sender;
    private JsonEncodedText _receivedAt;

    public JsonLinesWriter(Stream output)
    {
        _output = output;
        _json = new Utf8JsonWriter(_lines, new JsonWriterOptions { SkipValidation = true });
    }

    public bool IsFull => _lines.WrittenCount >= FlushAtBytes;

    public bool IsEmpty => _lines.WrittenCount == 0;

    public long FlushedBytes { get; private set; }

    public void Write(in LogMessage message)
    {
        // The messages of one read share these, and formatting them is most of a line's cost.
        if (!ReferenceEquals(message.Sender, _last.Sender) || message.ReceivedAt != _last.ReceivedAt)
        {
            _last = message;
            _sender = JsonEncodedText.Encode(message.Sender.ToString());
            _receivedAt = JsonEncodedText.Encode(message.ReceivedAt.ToString("yyyy-MM-dd'T'HH:mm:ss.ffffff'Z'", null));
        }
        _json.WriteStartObject();
        _json.WriteNumber("id"u8, message.Id);
        _json.WriteBase64String("payload"u8, message.Payload.Span);
        _json.WriteString("sender"u8, _sender);
        _json.WriteString("receivedAt"u8, _receivedAt);
        _json.WriteEndObject();
        _json.Flush();
        _json.Reset();
        EndLine();
    }

    public void EndLine() => _lines.Write("\n"u8);

    public void Flush()
    {
        _output.Write(_lines.WrittenSpan);
        FlushedBytes += _lines.WrittenCount;
        _lines.ResetWrittenCount();
    }

    public void Dispose() => _json.Dispose();
}
