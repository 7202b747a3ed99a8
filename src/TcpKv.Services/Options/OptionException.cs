namespace TcpKv.Services.Options;

/// <summary>A mistake in the options. The message is for the user, and is all that they see of it.</summary>
internal sealed class OptionException(string message) : Exception(message);
