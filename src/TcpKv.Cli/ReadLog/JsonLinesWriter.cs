using System.Buffers;
using System.Text.Json;
using TcpKv.Storage.Log;
using TcpKv.Wire;

namespace TcpKv.Cli.ReadLog;

/// <summary>Writes the messages of log records as JSON Lines.</summary>
internal sealed class JsonLinesWriter : IDisposable
{
    private const int FlushAtBytes = 64 * 1024;

    private readonly Stream _output;
    private readonly ArrayBufferWriter<byte> _lines = new(2 * FlushAtBytes);
    private readonly Utf8JsonWriter _json;

    public JsonLinesWriter(Stream output)
    {
        _output = output;
        _json = new Utf8JsonWriter(_lines, new JsonWriterOptions { SkipValidation = true });
    }

    public void Write(LogRecord record)
    {
        if (record.Messages.IsEmpty)
            return;

        var sender = JsonEncodedText.Encode(record.Sender.ToString());
        var receivedAt = JsonEncodedText.Encode(record.ReceivedAt.ToString("yyyy-MM-dd'T'HH:mm:ss.ffffff'Z'", null));
        for (ReadOnlySpan<byte> rest = record.Messages; !rest.IsEmpty;)
        {
            rest = rest[IngestFrame.ParseMessage(rest, out ulong id, out ReadOnlySpan<byte> payload)..];
            _json.WriteStartObject();
            _json.WriteNumber("id"u8, id);
            _json.WriteBase64String("payload"u8, payload);
            _json.WriteString("sender"u8, sender);
            _json.WriteString("receivedAt"u8, receivedAt);
            _json.WriteEndObject();
            _json.Flush();
            _json.Reset();
            _lines.Write("\n"u8);
            if (_lines.WrittenCount >= FlushAtBytes)
                Flush();
        }
    }

    public void Flush()
    {
        _output.Write(_lines.WrittenSpan);
        _lines.ResetWrittenCount();
    }

    public void Dispose() => _json.Dispose();
}
