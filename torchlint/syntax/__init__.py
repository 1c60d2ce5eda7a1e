"""From bytes to syntax trees and positions."""
