using System.Diagnostics.CodeAnalysis;
using System.Globalization;
using System.Text.Json;
using System.Text.Json.Serialization;
using TcpKv.Storage.Log;

namespace TcpKv.Storage;

/// <summary>
/// A point in an ingest log, between two messages. It stays good when its file is rotated, renamed or copied, and when
/// the server restarts. The default is the start of the log. Keep it as the text that <see cref="ToString"/> gives.
/// </summary>
[JsonConverter(typeof(JsonText))]
public readonly record struct LogPosition
{
    private const string Version = "v1";

    internal LogPosition(long fileId, long offset, uint fingerprint, int messagesRead)
    {
        FileId = fileId;
        Offset = offset;
        Fingerprint = fingerprint;
        MessagesRead = messagesRead;
    }

    internal long FileId { get; }

    /// <summary>Where the record starts, or 0 for the start of the file.</summary>
    internal long Offset { get; }

    /// <inheritdoc cref="LogRecord.Fingerprint"/>
    internal uint Fingerprint { get; }

    /// <summary>How many of the record's messages lie before the position.</summary>
    internal int MessagesRead { get; init; }

    /// <summary>Reads what <see cref="ToString"/> gave. White space around it is ignored.</summary>
    /// <exception cref="FormatException">The text is not a position.</exception>
    public static LogPosition Parse(string text)
    {
        ArgumentNullException.ThrowIfNull(text);
        return TryParse(text, out LogPosition position) ? position : throw new FormatException("The text is not a position in an ingest log.");
    }

    /// <summary>Like <see cref="Parse"/>, but returns false for text that is not a position.</summary>
    public static bool TryParse([NotNullWhen(true)] string? text, out LogPosition position)
    {
        position = default;
        if (text?.Trim().Split('-') is not [Version, { Length: 16 } file, { Length: 16 } at, { Length: 8 } check, { Length: 8 } count]
            || !long.TryParse(file, NumberStyles.AllowHexSpecifier, null, out long fileId)
            || !long.TryParse(at, NumberStyles.AllowHexSpecifier, null, out long offset)
            || !uint.TryParse(check, NumberStyles.AllowHexSpecifier, null, out uint fingerprint)
            || !int.TryParse(count, NumberStyles.AllowHexSpecifier, null, out int messagesRead)
            || offset < 0
            || messagesRead < 0)
        {
            return false;
        }

        position = new LogPosition(fileId, offset, fingerprint, messagesRead);
        return true;
    }

    /// <summary>54 ASCII characters, which later versions will still read.</summary>
    public override string ToString() => $"{Version}-{FileId:x16}-{Offset:x16}-{Fingerprint:x8}-{MessagesRead:x8}";

    internal static LogPosition StartOf(long fileId) => new(fileId, 0, 0, 0);

    // With no public properties, a position would otherwise be saved as {}, and come back as the start of the log.
    internal sealed class JsonText : JsonConverter<LogPosition>
    {
        public override LogPosition Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options) =>
            TryParse(reader.GetString(), out LogPosition position) ? position : throw new JsonException();

        public override void Write(Utf8JsonWriter writer, LogPosition value, JsonSerializerOptions options) =>
            writer.WriteStringValue(value.ToString());
    }
}
